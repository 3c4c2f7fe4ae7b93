"""The HTTP API. It never loads the engine."""
