"""The graphs that devices are held to, each with its inputs and its golden result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.catalog.devices import REFERENCE
from quantry.engine.conformance.generator import random_graph
from quantry.engine.conformance.makers import MAKERS
from quantry.engine.conformance.render import OPERAND_TYPES, render
from quantry.engine.devices.interface import on_disk
from quantry.engine.devices.registry import get_device
from quantry.engine.float_lowering.lower import float_equivalent
from quantry.engine.kernel_check.criteria import Group, departure, group_of
from quantry.engine.tensors.arrays import Feed

# In nodes: the most that NNAPI's criteria call a small graph, and the size of its large ones.
_SIZES = (5, 40)
_USUAL_SEEDS = 50
_SINGLES_A_SEED = math.ceil(len(MAKERS) * len(OPERAND_TYPES) / _USUAL_SEEDS)


@dataclass(frozen=True)
class Case:
    """A graph, its inputs and the results that a device must give."""

    name: str
    seed: int | None
    operators: Sequence[str]
    operand_type: str
    group: Group | None
    """Its row of the accuracy criteria. With None, results must be exact."""
    model: ir.Model
    feed: Feed
    golden: Feed

    def objection(self, results: Sequence[Any]) -> str | None:
        """What is wrong with a device's results, in a sentence, or None if they pass."""
        if len(results) != len(self.golden):
            return f"It gives {len(results)} outputs, not {len(self.golden)}."
        for (name, golden), result in zip(self.golden.items(), results, strict=True):
            actual = np.asarray(result)
            alike = (actual.shape, actual.dtype) == (golden.shape, golden.dtype)
            if self.group is None and alike:
                wrong = np.count_nonzero(actual != golden)
                found = f"{wrong} of its {golden.size} exact values differ" if wrong else None
            else:
                found = departure(actual, golden, self.group or "movement")
            if found:
                return f"Output {name}: {found}."
        return None


def random_cases(seed: int, scratch: Path) -> Iterator[Case]:
    """One seed's cases: some single operators, a small graph and a large one."""
    for op, operand_type in single_operators(seed):
        yield random_case(seed, 1, operand_type, scratch, [op])
    for size in _SIZES:
        yield random_case(seed, size, OPERAND_TYPES[seed % len(OPERAND_TYPES)], scratch)


def single_operators(seed: int) -> Iterator[tuple[str, str]]:
    """The operators and operand types that a seed tests alone.

    They take turns, so that the usual number of seeds gives every operator in every type.
    """
    for turn in range(seed * _SINGLES_A_SEED, (seed + 1) * _SINGLES_A_SEED):
        lap, index = divmod(turn, len(MAKERS))
        yield list(MAKERS)[index], OPERAND_TYPES[(lap + index) % len(OPERAND_TYPES)]


def random_case(
    seed: int, size: int, operand_type: str, scratch: Path, operators: Sequence[str] = tuple(MAKERS)
) -> Case:
    draft = random_graph(seed, size, operators)
    model, feed = render(draft, operand_type)
    used = [step.op for step in draft.steps]
    name = f"{used[0] if size == 1 else f'graph{size}'}-{operand_type}-{seed}"
    golden = on_reference(float_equivalent(model), feed, scratch)
    return Case(name, seed, sorted(set(used)), operand_type, group_of(used), model, feed, golden)


def on_reference(model: ir.Model, feed: Feed, scratch: Path) -> Feed:
    """A model's outputs on the reference device, by name."""
    with on_disk(model, scratch) as path:
        runner = get_device(REFERENCE.name).open(path)
    return dict(zip(runner.output_names, runner.run(feed), strict=True))
