"""Checking on a few feeds that a rewritten model still computes what it did."""

from collections.abc import Sequence
from contextlib import suppress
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

REWRITE_FAULTS = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)
"""What a rewrite may raise on a model that it did not foresee. None is worth failing a job for."""
_TOLERANCE = 2e-3
_COARSE_TOLERANCE = 5e-2
"""Where the model rounds to 8 or 16 bits inside, a change in the last bit can move a whole step."""
_NEGLIGIBLE = 1e-6
_TIES = 0.05
"""The share of indices or labels that may change places."""


class Witness:
    """Remembers what a model gives for the probes."""

    def __init__(self, model: ir.Model, probes: Sequence[Feed], scratch: Path) -> None:
        self._probes, self._scratch = probes, scratch
        self._tolerance = _COARSE_TOLERANCE if _is_coarse(model) else _TOLERANCE
        self._comparable = not is_random(model)
        self._expected: list[Any] | None = None
        if probes:
            with suppress(RuntimeRefusal):  # Reported by whichever step needs the model to run.
                self._expected = self._run(model)

    @property
    def saw_it_run(self) -> bool:
        return self._expected is not None

    def objection(self, rewritten: ir.Model) -> str | None:
        """What is wrong with the rewritten model, if anything can be shown to be."""
        if self._expected is None:
            return None
        try:
            found = self._run(rewritten)
        except RuntimeRefusal as refusal:
            return f"ONNX Runtime refused the result: {refusal.message}"
        if self._comparable and not _agree(self._expected, found, self._tolerance):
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
