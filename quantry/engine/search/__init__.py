"""Choosing a form for each layer, by what it costs in error and gains in time or bytes."""
