"""The Python API: each kind of job on paths or arrays, and sessions that run a model."""
