"""Holding devices to golden results on seeded random graphs."""
