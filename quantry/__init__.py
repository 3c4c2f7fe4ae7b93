"""Quantry quantizes ONNX models and proves the result."""

import os

# ONNX Runtime reads this when it is imported, and every path to that import starts here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
