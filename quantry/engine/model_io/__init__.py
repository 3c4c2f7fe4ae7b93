"""Loading and saving ONNX models."""
