"""Deciding how each layer is quantized. Nothing here edits a graph."""
