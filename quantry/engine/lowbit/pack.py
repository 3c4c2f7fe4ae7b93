"""Packing the layers of a prepared model to one-bit weights."""

from dataclasses import dataclass, field

import onnx_ir as ir

from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.plan.choices import Choices
from quantry.engine.profile.observe import Profile
from quantry.schemas import report


@dataclass
class Packed:
    layers: list[report.Layer] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """By node: why a layer that was asked for low bits kept its float weights."""


def pack_layers(
    model: ir.Model, choices: Choices, samples: Samples, profile: Profile | None, context: Context
) -> Packed:
    return Packed()
