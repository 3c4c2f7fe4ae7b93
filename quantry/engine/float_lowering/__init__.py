"""Lowering a quantized model to the float32 operators that define its result."""
