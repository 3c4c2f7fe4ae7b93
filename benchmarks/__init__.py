"""Scripts that measure the figures in docs/benchmarks.md. Run as `python -m benchmarks.NAME`."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NNCF_CI"] = "1"  # no usage statistics
