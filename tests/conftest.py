import os

from hypothesis import settings

import quantry  # noqa: F401  (turns ONNX Runtime's telemetry off before any test imports it)

pytest_plugins = ["tests.harness"]

settings.register_profile("quantry", derandomize=True, deadline=None, database=None)
settings.load_profile("quantry")

# A developer's own service and Redis must stay out of the tests.
for name in [name for name in os.environ if name.startswith("QUANTRY_")]:
    del os.environ[name]
