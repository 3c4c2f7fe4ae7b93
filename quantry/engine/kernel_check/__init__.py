"""Checking, layer by layer, that a device computes what a quantized graph says."""
