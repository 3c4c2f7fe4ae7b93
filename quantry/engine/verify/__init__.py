"""Judging a finished model against the float one."""
