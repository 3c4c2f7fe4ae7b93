"""Turning text, tables, sound and pictures into the tensors that a model takes."""
