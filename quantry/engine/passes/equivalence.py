"""Checking on a few feeds that a rewritten model still computes what it did."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.graph.inspect import attribute, is_random, values
from quantry.engine.passes.widen import NARROW
from quantry.engine.tensors.arrays import FILLER, Feed
from quantry.errors import RuntimeRefusal

_TOLERANCE = 2e-3
"""The relative error allowed, 54 dB. It is a judgement, not tuned: it must be well above what
reordered float32 sums cause, and well below the error of 8-bit quantization."""
_COARSE_TOLERANCE = 5e-2
"""The same judgement for a model that rounds to 8 or 16 bits inside, where a change in the last
bit can move a value by a whole step."""
_NEGLIGIBLE = 1e-6
"""An absolute error that always passes: a few float32 roundings of values near 1."""
_TIES = 0.05
"""The share of indices or labels that may change, as near ties do. A judgement, not tuned."""


class EquivalenceCheck:
    """Compares the outputs of rewritten models with those of the original, on a few probes."""

    def __init__(self, model: ir.Model, probes: Sequence[Feed], scratch: Path) -> None:
        self._model, self._probes, self._scratch = model, probes, scratch

    @cached_property
    def _expected(self) -> list[Any] | None:
        if self._probes:
            with suppress(RuntimeRefusal):  # Reported by whichever step needs the model to run.
                return self._run(self._model)
        return None

    @property
    def original_runs(self) -> bool:
        """Whether there are outputs of the original to compare with."""
        return self._expected is not None

    def objection(self, rewritten: ir.Model) -> str | None:
        """Say what is wrong with the rewritten model, or return None if nothing is shown to be."""
        if self._expected is None:
            return None
        try:
            found = self._run(rewritten)
        except RuntimeRefusal as refusal:
            return f"ONNX Runtime refused the result: {refusal.message}"
        tolerance = _COARSE_TOLERANCE if _is_coarse(self._model) else _TOLERANCE
        if not is_random(self._model) and not _agree(self._expected, found, tolerance):
            return "the outputs changed"
        return None

    def _run(self, model: ir.Model) -> list[Any]:
        options = ort.SessionOptions()
        # Packing the weights takes longer than the two runs that it would speed up.
        options.add_session_config_entry("session.disable_prepacking", "1")
        session = CpuSession.of(model, self._scratch, options)
        return [session.run(feed) for feed in self._probes]


def _is_coarse(model: ir.Model) -> bool:
    narrow = any(value.dtype in NARROW for graph in model.graphs() for value in values(graph))
    return narrow or any(
        "QuantizeLinear" in node.op_type or attribute(node, "to") in NARROW
        for node in model.graph.all_nodes()
    )


def _agree(expected: Any, found: Any, tolerance: float) -> bool:
    if isinstance(expected, dict):
        return expected.keys() == found.keys() and _agree(
            np.array([*expected.values()]), np.array([found[key] for key in expected]), tolerance
        )
    if isinstance(expected, list):
        return len(expected) == len(found) and all(
            _agree(a, b, tolerance) for a, b in zip(expected, found, strict=True)
        )
    expected, found = np.asarray(expected), np.asarray(found)
    if expected.shape != found.shape or expected.dtype != found.dtype:
        return False
    if expected.dtype.kind != "f":
        return bool(np.count_nonzero(expected != found) <= _TIES * expected.size)
    # The lowest float stands for minus infinity, and would hide every other difference.
    ordinary = np.abs(expected) < min(FILLER, float(np.finfo(expected.dtype).max))
    if not np.allclose(expected[~ordinary], found[~ordinary], tolerance, equal_nan=True):
        return False
    signal = expected[ordinary].astype(np.float64)
    noise = np.linalg.norm(signal - found[ordinary])
    return bool(noise <= tolerance * np.linalg.norm(signal) + _NEGLIGIBLE * signal.size**0.5)
