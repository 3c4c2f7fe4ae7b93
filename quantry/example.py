"""The small example model and its samples, at the path that users' scripts import them from."""

from quantry.files.example import write_example

__all__ = ["write_example"]
