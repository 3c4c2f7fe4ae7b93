"""Checking on a few feeds that a rewritten model still computes what it did."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.compute.parallel import ordered_map
from quantry.engine.compute.spill import spilled
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.graph.inspect import all_nodes, attribute, is_random, values
from quantry.engine.partitions.block_session import BlockSession
from quantry.engine.partitions.blocks import is_large
from quantry.engine.passes.differences import Reference, references
from quantry.engine.passes.widen import NARROW, in_float32
from quantry.engine.tensors.arrays import Array, Feed
from quantry.engine.tensors.perturbation import perturbed
from quantry.errors import RuntimeRefusal

_FLOORS = 8
"""How many times the original's own noise a rewrite may cause. It is a judgement, not tuned: the
noise is measured with one change of rounding, and a rewrite makes one in every layer."""
_FLOORS_WHEN_LOUD, _LOUD = 2, 0.1
"""The same where the error is over this share of the signal. Noise of that size has stopped
growing with its cause, and eight times as much would let any output pass."""


class EquivalenceCheck:
    """Compares the outputs of rewritten models with those of the original, on a few probes.

    An offset that the outputs share does not count as signal. If the original amplifies rounding
    errors, a rewrite is held to that noise floor, which is measured only when it is needed.
    """

    def __init__(self, model: ir.Model, probes: Sequence[Feed], scratch: Path) -> None:
        self._model, self._probes, self._scratch = model, probes, scratch

    @property
    def original_runs(self) -> bool:
        """Whether there are outputs of the original to compare with."""
        return self._references is not None

    def objection(self, rewritten: ir.Model) -> str | None:
        """Say what is wrong with the rewritten model, or return None if nothing is shown to be."""
        if self._references is None:
            return None
        try:
            errors = self._errors(self._run(rewritten, self._probes))
        except RuntimeRefusal as refusal:
            return f"ONNX Runtime refused the result: {refusal.message}"
        wrong = errors > self._each("allowed")
        if not wrong.any() or is_random(self._model):
            return None
        loud = np.maximum(_FLOORS_WHEN_LOUD * self._noise_floor, _LOUD * self._each("signal"))
        wrong &= errors > np.minimum(_FLOORS * self._noise_floor, loud)
        for output, probes in zip(self._model.graph.outputs, wrong, strict=True):
            if probes.any():
                return f"the output {output.name!r} changed"
        return None

    @cached_property
    def _references(self) -> list[list[Reference]] | None:
        """What the original gives, by output and then by probe."""
        if self._probes:
            with suppress(RuntimeRefusal):  # Reported by whichever step needs the model to run.
                runs, coarse = self._run(self._model, self._probes), _is_coarse(self._model)
                return [references(outputs, coarse) for outputs in zip(*runs, strict=True)]
        return None

    @cached_property
    def _noise_floor(self) -> Array:
        """How far each output of the original moves when only its roundings change."""
        probes = [perturbed(feed) or feed for feed in self._probes]
        try:
            errors = self._errors(self._run(self._model, probes, optimised=False))
        except RuntimeRefusal:
            return np.zeros(())
        # Whether a probe sets the instability off is chance, so the worst one speaks for all.
        signal = np.maximum(self._each("signal"), np.finfo(np.float32).tiny)
        return np.asarray((errors / signal).max(axis=1, keepdims=True) * signal)

    def _each(self, field: str) -> Array:
        return np.array([[getattr(one, field) for one in row] for row in self._references or ()])

    def _errors(self, runs: list[list[Any]]) -> Array:
        return np.array(
            [
                [reference.error(run[index]) for reference, run in zip(row, runs, strict=True)]
                for index, row in enumerate(self._references or ())
            ]
        )

    def _run(
        self, model: ir.Model, probes: Sequence[Feed], optimised: bool = True
    ) -> list[list[Any]]:
        if is_large(model):
            in_blocks = BlockSession(in_float32(model), self._scratch)
            return [[*map(spilled, outputs)] for outputs in ordered_map(in_blocks.run, probes)]
        options = ort.SessionOptions()
        # Packing the weights takes longer than the two runs that it would speed up.
        options.add_session_config_entry("session.disable_prepacking", "1")
        if not optimised:  # Other kernels round otherwise, which reaches a model of integer inputs.
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = CpuSession.of(model, self._scratch, options)
        return [session.run(feed) for feed in probes]


def _is_coarse(model: ir.Model) -> bool:
    """Whether the model rounds to 8 or 16 bits anywhere."""
    narrow = any(value.dtype in NARROW for graph in model.graphs() for value in values(graph))
    return narrow or any(
        "QuantizeLinear" in node.op_type or attribute(node, "to") in NARROW
        for node in all_nodes(model)
    )
