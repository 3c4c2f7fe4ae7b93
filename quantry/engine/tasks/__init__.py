"""Judging a model on its task, end to end. Each task is a module behind `interface.Task`."""
