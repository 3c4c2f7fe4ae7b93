"""Running a streaming model over a whole stream, with its states fed back at each step."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.data.fills import check_size
from quantry.engine.data.signature import Input, declared_dims, model_inputs
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal

_OF_INPUTS = re.compile(r"^(in|input|prev|initial|old)[_.]|[_.](in|input|prev|0)$|(?<=\D)0$")
_OF_OUTPUTS = re.compile(r"^(out|output|new|next|final)[_.]|[_.](out|output|new|next|n)$|n$")


def plain_states(model: ir.Model) -> dict[str, str]:
    """Each output that plainly feeds an input, as `stateN` does `state` or `h_out` does `h_in`."""
    inputs, outputs = model.graph.inputs, model.graph.outputs
    found = {
        str(output.name): str(given.name)
        for output in outputs
        for given in inputs
        if not given.is_initializer()
        and _stems(output, _OF_OUTPUTS) & _stems(given, _OF_INPUTS)
        and _are_alike(output, given)
    }
    is_one_to_one = len(set(found.values())) == len(found)
    leaves_others = bool(found) and len(found) < min(len(model_inputs(model, ())), len(outputs))
    return found if is_one_to_one and leaves_others else {}


def _stems(value: ir.Value, affixes: re.Pattern[str]) -> set[str]:
    name = str(value.name).lower()
    return {name, affixes.sub("", name, 1)}


def _are_alike(output: ir.Value, given: ir.Value) -> bool:
    ours, theirs = declared_dims(output), declared_dims(given)
    if output.dtype != given.dtype or ours is None or theirs is None:
        return output.dtype == given.dtype
    fixed = ((a, b) for a, b in zip(ours, theirs, strict=False) if type(a) is type(b) is int)
    return len(ours) == len(theirs) and all(a == b for a, b in fixed)


@dataclass
class OverStream:
    """A session whose feeds have a first axis of steps, and whose outputs have it second."""

    session: DeviceSession
    inputs: Mapping[str, Input]
    states: Mapping[str, str]

    def __post_init__(self) -> None:
        self.output_names = [name for name in self.session.output_names if name not in self.states]

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        steps = [results for _, results in self.steps(feed)]
        try:
            stacks = [
                np.stack([step[name] for step in steps]) for name in names or self.output_names
            ]
        except ValueError as error:
            raise RuntimeRefusal("An output's shape changes from step to step.") from error
        return [(one[:, 0] if one.shape[1:2] == (1,) else one)[None] for one in stacks]

    def steps(self, stream: Feed) -> Iterator[tuple[Feed, dict[str, Any]]]:
        """Each step's inputs and outputs. The states start at zero."""
        states = {name: _zeros(self.inputs[name]) for name in self.states.values()}
        stepped = {name: own for name, own in stream.items() if self.inputs[name].dims != ()}
        for step in range(max(map(len, stepped.values()), default=1)):
            own = {name: np.asarray(one[min(step, len(one) - 1)]) for name, one in stepped.items()}
            feed = stream | own | states
            results = dict(zip(self.session.output_names, self.session.run(feed), strict=True))
            yield feed, results
            states = {name: results[output] for output, name in self.states.items()}


def _zeros(state: Input) -> Any:
    shape = tuple(dim if isinstance(dim, int) else 1 for dim in state.dims or ())
    check_size(state, shape)
    return np.full(shape, state.fill == "ones", state.dtype)
