"""Loading a model, and rewrites that keep what it computes."""
