"""Checking a finished model against its target's rules, from its graph alone."""
