"""Telling what a file is, cheaply: light enough for the API, with no runtime and no engine."""
