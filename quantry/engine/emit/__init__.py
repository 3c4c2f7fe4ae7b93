"""Turning a plan into a model: one module for each form."""
