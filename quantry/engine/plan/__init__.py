"""Deciding what happens to each node, as a `Plan` of plain data. Nothing here edits a model."""
