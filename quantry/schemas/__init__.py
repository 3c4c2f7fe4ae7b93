"""What crosses a boundary: one pydantic definition for the API, the CLI and the engine."""
