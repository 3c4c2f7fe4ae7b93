"""Layers of one-bit weights: recognising trained ones, solving float ones, and writing them."""
