"""A session of ONNX Runtime, on one provider and with no fall-back to another."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime as ort

from quantry.engine.compute.pulse import pulse
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal


class RuntimeSession:
    """A session of ONNX Runtime whose every error becomes a `RuntimeRefusal`."""

    def __init__(
        self,
        path: Path,
        options: ort.SessionOptions,
        provider: str | None,
        settings: Mapping[str, object],
    ) -> None:
        """With no provider, the options have to name one."""
        providers = provider and [(provider, dict(settings))]
        try:
            self.runtime = ort.InferenceSession(
                str(path), options, providers=providers, enable_fallback=False
            )
        except Exception as error:  # the runtime's exceptions share no narrower base
            raise RuntimeRefusal(error) from error
        pulse()
        self.output_names: list[str] = [output.name for output in self.runtime.get_outputs()]

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        try:
            return list(self.runtime.run(names, feed))
        except Exception as error:
            raise RuntimeRefusal(error) from error
