"""Writing the fused operators of ONNX Runtime as standard ones, whose weights can be quantized."""
