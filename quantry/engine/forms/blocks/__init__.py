"""The family `blocks`: weight-only quantization, with a scale for each block of weights."""
