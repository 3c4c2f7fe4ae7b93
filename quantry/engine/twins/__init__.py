"""Float twins: what a quantized model should compute, and whether a device does."""
