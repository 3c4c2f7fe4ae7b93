"""Rewrites of a float model that keep what it computes."""
