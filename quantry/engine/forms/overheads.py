"""What a form costs apart from its weights and its multiply-adds.

Times are in float32 multiply-adds. They are rough figures for ONNX Runtime on x86, between CPUs
with and without VNNI. They also steer the choice for GPUs and NPUs, where nothing was measured.
"""

PASS_TIME = 18.0
"""The time that an element-wise operator takes for one element."""
NODE_TIME = 60_000.0
"""The time that the runtime takes to dispatch one node."""
WRAPPING_BYTES = 400
"""About what the nodes, names and small constants of a quantized layer take in the file."""
