"""Comparing a model's outputs with the float model's, and holding them to a budget."""
