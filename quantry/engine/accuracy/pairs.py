"""One output of the float model and of a candidate, side by side, for one sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from quantry.engine.accuracy.goldens import Golden
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.tensors.arrays import Array

Breakage = Literal["finite", "shape"]


class BrokenOutput(Exception):
    """The candidate's values cannot be compared with the float model's, so no budget is met."""

    def __init__(self, breakage: Breakage) -> None:
        super().__init__(breakage)
        self.breakage = breakage


@dataclass(frozen=True)
class OutputPair:
    """What the two models gave for one sample. A detector also reads the other outputs."""

    name: str
    golden: Golden
    outputs: Mapping[str, Array]
    """The candidate's outputs, by name."""

    @property
    def expected(self) -> Array:
        return self.golden.outputs[self.name]

    @property
    def got(self) -> Array:
        return self.outputs[self.name]

    @property
    def keep(self) -> Array | None:
        """The positions that count, or None if all do."""
        return self.golden.keep.get(self.name)

    @property
    def resized(self) -> bool:
        return self.got.shape != self.expected.shape


def pair_up(spec: OutputSpec, golden: Golden, outputs: Mapping[str, Array]) -> OutputPair:
    """Raises `BrokenOutput` if the types differ, or an axis whose size the model fixes does."""
    pair = OutputPair(spec.name, golden, outputs)
    expected, got = pair.expected, pair.got
    if (got.dtype.kind in "OU") != (expected.dtype.kind in "OU") and got.size and expected.size:
        raise BrokenOutput("shape")
    if pair.resized and (
        got.ndim != expected.ndim
        or any(got.shape[axis] != expected.shape[axis] for axis in spec.fixed_axes)
    ):
        raise BrokenOutput("shape")
    return pair
