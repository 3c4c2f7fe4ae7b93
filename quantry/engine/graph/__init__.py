"""Reading and editing ONNX graphs: their layers, shapes and quantization parameters."""
