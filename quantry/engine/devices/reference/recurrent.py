"""RNN, GRU and LSTM. The evaluator's ignore `sequence_lens`, `activations` and `clip`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun
from scipy.special import expit

from quantry.engine.tensors.arrays import Array

# Each with the defaults of the parameters that it takes: alpha, then beta.
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "sigmoid": (expit, ()),
    "tanh": (np.tanh, ()),
    "relu": (lambda x: np.maximum(x, 0), ()),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
    "leakyrelu": (lambda a, x: np.where(x >= 0, x, a * x), (0.01,)),
    "thresholdedrelu": (lambda a, x: np.where(x > a, x, 0), (1,)),
    "elu": (lambda a, x: np.where(x >= 0, x, a * np.expm1(x)), (1,)),
    "affine": (lambda a, b, x: a * x + b, (1, 0)),
    "scaledtanh": (lambda a, b, x: a * np.tanh(b * x), (1, 1)),
    "hardsigmoid": (lambda a, b, x: np.clip(a * x + b, 0, 1), (0.2, 0.5)),
}


@dataclass(frozen=True)
class _Cell:
    """One direction's parameters."""

    weights: Array
    bias: Array
    peepholes: Array
    activations: list[Callable[[Array], Array]]
    settings: dict[str, Any]

    def gate(self, index: int, x: Array) -> Array:
        limit = self.settings.get("clip") or np.inf
        return self.activations[index](np.clip(x, -limit, limit))


class _Recurrent(OpRun):
    usual: tuple[str, ...]
    states = 1

    def _step(self, cell: _Cell, projected: Array, state: Array) -> list[Array]:
        raise NotImplementedError

    def _run(self, x: Array, w: Array, r: Array, *rest: Any, **settings: Any) -> tuple[Array, ...]:
        bias, lengths, *initial, peepholes = (*rest, *[None] * 5)[:5]
        batch_first, dtype = settings.get("layout"), x.dtype
        x = (x.swapaxes(0, 1) if batch_first else x).astype(np.float64)
        (steps, batch, _), (directions, gates, hidden) = x.shape, r.shape
        bias = np.zeros((directions, 2 * gates)) if bias is None else bias
        peepholes = np.zeros((directions, 3 * hidden)) if peepholes is None else peepholes
        lengths = np.full(batch, steps) if lengths is None else lengths
        states = np.zeros((self.states, directions, batch, hidden))
        for state, given in zip(states, initial, strict=False):
            if given is not None:
                state[...] = given.swapaxes(0, 1) if batch_first else given

        y = np.zeros((steps, directions, batch, hidden))
        functions = _activations(settings.get("activations") or self.usual * directions, settings)
        for way in range(directions):
            own = [next(functions) for _ in self.usual]
            cell = _Cell(r[way].T.astype(x.dtype), bias[way, gates:], peepholes[way], own, settings)
            projected = x @ w[way].T + bias[way, :gates]
            backward = way == 1 or settings["direction"] == "reverse"
            for step in range(steps)[:: -1 if backward else 1]:
                live = (step < lengths)[:, None]
                after = self._step(cell, projected[step], states[:, way])
                states[:, way] = np.where(live, after, states[:, way])
                y[step, way] = np.where(live, after[0], 0)
        if batch_first:
            y, states = y.transpose(2, 0, 1, 3), states.swapaxes(1, 2)
        return tuple(one.astype(dtype) for one in (y, *states))[: len(self.output)]


def _activations(names: list[str], settings: dict[str, Any]) -> Iterator[Callable[[Array], Array]]:
    given = [iter(settings.get(key) or ()) for key in ("activation_alpha", "activation_beta")]
    for name in names:
        function, defaults = _ACTIVATIONS[name.lower()]
        yield partial(function, *(next(*pair) for pair in zip(given, defaults, strict=False)))


class RNN(_Recurrent):
    usual = ("tanh",)

    def _step(self, cell: _Cell, projected: Array, state: Array) -> list[Array]:
        return [cell.gate(0, projected + state[0] @ cell.weights + cell.bias)]


class GRU(_Recurrent):
    usual = ("sigmoid", "tanh")

    def _step(self, cell: _Cell, projected: Array, state: Array) -> list[Array]:
        h, size = state[0], state.shape[-1]
        recurred = h @ cell.weights + cell.bias
        update, reset = np.hsplit(cell.gate(0, (projected + recurred)[:, :-size]), 2)
        if cell.settings["linear_before_reset"]:
            memory = reset * recurred[:, -size:]
        else:
            memory = (reset * h) @ cell.weights[:, -size:] + cell.bias[-size:]
        return [(1 - update) * cell.gate(1, projected[:, -size:] + memory) + update * h]


class LSTM(_Recurrent):
    usual = ("sigmoid", "tanh", "tanh")
    states = 2

    def _step(self, cell: _Cell, projected: Array, state: Array) -> list[Array]:
        h, c = state
        i, o, f, candidate = np.hsplit(projected + h @ cell.weights + cell.bias, 4)
        peep_i, peep_o, peep_f = np.split(cell.peepholes, 3)
        i = cell.gate(0, i + peep_i * c)
        f = 1 - i if cell.settings["input_forget"] else cell.gate(0, f + peep_f * c)
        c = f * c + i * cell.gate(1, candidate)
        return [cell.gate(0, o + peep_o * c) * cell.activations[2](c), c]


OPERATORS: list[type[OpRun]] = [RNN, GRU, LSTM]
