"""Streaming statistics of a float model, and the ranges chosen from them."""
