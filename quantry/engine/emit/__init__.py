"""Turning a plan into a quantized model."""
