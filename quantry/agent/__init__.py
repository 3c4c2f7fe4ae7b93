"""The agent, which lets a service run models on another machine.

It needs only Python 3.8, NumPy and ONNX Runtime. It imports nothing else of Quantry, and itself
only by relative names, so that the service can hand it out as one file.
"""
