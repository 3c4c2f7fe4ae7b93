from hypothesis import settings

import quantry  # noqa: F401  (turns ONNX Runtime's telemetry off before any test imports it)

settings.register_profile("quantry", derandomize=True, deadline=None, database=None)
settings.load_profile("quantry")
