"""A plan: everything that was decided about a model, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from quantry.catalog.forms import Form
from quantry.catalog.targets import Target
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.plan.rescalings import Rescalings

Mix = Mapping[Layer, Form]
"""A form for each layer."""


@dataclass(frozen=True)
class Selection:
    """A mix, and why it was preferred for the layers that had other options."""

    mix: Mix
    reasons: Mapping[Layer, str] = field(default_factory=dict)


@dataclass(frozen=True)
class QuantizedNode:
    """The quantization parameters of a node that computes on calibrated integers, by position."""

    inputs: Mapping[int, QuantParams]
    outputs: Mapping[int, QuantParams]
    activation: str | None = None
    """The Relu or Clip after it, whose result is the one that is quantized."""


@dataclass(frozen=True)
class Plan:
    """All that `emit` needs to turn the prepared model into the quantized one."""

    target: Target
    layers: Mapping[Layer, Solution]
    quantized_nodes: Mapping[str, QuantizedNode] = field(default_factory=dict)
    float16_nodes: frozenset[str] = frozenset()
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why a node does not compute in integers, in the words of whatever decided that."""
    merged: frozenset[Layer] = frozenset()
    """The layers whose matmuls, such as Q, K and V, are computed as one."""
    rescalings: Rescalings = field(default_factory=Rescalings)
    """These are applied first. The layers and the parameters are those of the rescaled model."""
