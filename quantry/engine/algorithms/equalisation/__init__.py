"""Equalisation."""
