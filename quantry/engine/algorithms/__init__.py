"""The quantization algorithms, each under its usual name."""
