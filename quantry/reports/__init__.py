"""Rendering a report for people and CI systems. It needs no engine, so the service uses it too."""
