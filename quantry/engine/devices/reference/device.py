"""The `reference` device: NumPy alone, and no fusion."""

import platform
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator
from onnx_ir.passes.common import InlinePass

from quantry.engine.devices.reference import mended, recurrent, windows
from quantry.engine.float_lowering.lower import lower_operators
from quantry.engine.graph.maps import read_model
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal
from quantry.schemas import measurements

_OPERATORS = [*mended.OPERATORS, *recurrent.OPERATORS, *windows.OPERATORS]


class ReferenceDevice:
    """The backend of the `reference` device."""

    name = "reference"

    def open(self, path: Path, threads: int = 1) -> "ReferenceSession":
        try:
            model = ir.external_data.load_to_model(read_model(path))
        except Exception as error:
            raise RuntimeRefusal(error) from error
        return ReferenceSession(model)

    def describe(self) -> measurements.Device:
        return measurements.Device(
            name=self.name,
            runtime="onnx.reference",
            version=onnx.__version__,
            architecture=platform.machine(),
            saturates=False,
        )


class ReferenceSession:
    """A model on ONNX's reference evaluator, with ONNX Runtime's own operators lowered to float."""

    def __init__(self, model: ir.Model) -> None:
        try:
            model = model.clone()
            InlinePass()(model)  # the evaluator would not use our operators inside a function
            lower_operators(model, contrib_only=True)
            self._evaluator = ReferenceEvaluator(ir.to_proto(model), new_ops=_OPERATORS)
        except Exception as error:  # its operators raise whatever NumPy does
            raise RuntimeRefusal(error) from error
        self.output_names: list[str] = list(self._evaluator.output_names)
        self._lock = threading.Lock()  # some operators keep state on themselves

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        try:
            with self._lock, np.errstate(all="ignore"):
                outputs = self._evaluator.run(names or None, feed)
        except Exception as error:
            raise RuntimeRefusal(f"{error} {error.__cause__ or ''}") from error
        # A copy, as an output may be a view of a weight or of the feed.
        return [one if isinstance(one, list | None) else np.array(one) for one in outputs]
