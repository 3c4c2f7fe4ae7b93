"""Statistics of the float model on the calibration samples. Nothing here edits a model."""
