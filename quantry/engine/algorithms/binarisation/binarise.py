"""Deciding which layers of a prepared model get one-bit weights, and fitting them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from quantry.engine.algorithms.binarisation.candidates import (
    Asked,
    find_candidates,
    layers_before,
)
from quantry.engine.algorithms.binarisation.solutions import (
    UNSEEN,
    PackedLayer,
    Unpackable,
    pack_layer,
)
from quantry.engine.algorithms.binarisation.watch import watch
from quantry.engine.calibration.observe import Profile
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.inspect import source
from quantry.errors import InputError

_UPSTREAM = "Any error in it would flip the trained levels of a packed layer after it."


@dataclass(frozen=True)
class Binarisation:
    """What was decided about one- and two-bit layers, by the names of nodes."""

    layers: Mapping[str, PackedLayer] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why a layer that was asked for few bits does not get them."""
    upstream: Collection[str] = ()
    """The layers that must stay float for the trained ones after them to lose nothing."""
    replaced: frozenset[str] = frozenset()
    """The nodes of trained quantizers, whose work the packed layers' own thresholds do."""


def binarise(
    model: ir.Model,
    asked: Asked,
    ruled: Collection[str],
    samples: Samples,
    profile: Profile | None,
    context: Context,
) -> Binarisation:
    """Fit the layers that can be packed. `ruled` has the nodes whose scheme a rule has set."""
    candidates, reasons = find_candidates(model, asked, ruled)
    seen = watch(
        model,
        [one.layer for one in candidates if not one.is_trained],
        {
            one.layer: one.quantizer
            for one in candidates
            if one.quantizer and one.quantizer.with_ties
        },
        samples,
        context,
    )
    packed: dict[ir.Node, PackedLayer] = {}
    for candidate in candidates:
        try:
            packed[candidate.node] = pack_layer(candidate, seen, profile or {})
        except Unpackable as reason:
            reasons[candidate.layer.name] = str(reason)
    if not packed and not samples and profile is None and UNSEEN in reasons.values():
        raise InputError(
            "data_required",
            "This model was not trained for one or two bits, so its thresholds must come from "
            "sample data. Give a dataset (--data) or a profile.",
        )
    is_lossless = packed and all(one.is_lossless for one in packed.values())
    upstream = layers_before(model, packed, ruled) if is_lossless else []
    layers = {str(node.name): one for node, one in packed.items()}
    _warn_of_zeros(layers, context)
    reasons = dict.fromkeys(upstream, _UPSTREAM) | reasons
    return Binarisation(layers, reasons, upstream, _replaced(model, packed))


def _replaced(model: ir.Model, packed: Mapping[ir.Node, PackedLayer]) -> frozenset[str]:
    """The nodes that nothing reads once each packed layer reads the tensor before them."""
    kept = {one.input for one in packed.values()}
    gone: set[ir.Node] = set()

    def is_unread(value: ir.Value) -> bool:
        by_gone_nodes = all(
            reader in gone or (reader in packed and source(reader) is value)
            for reader in value.consumers()
        )
        return by_gone_nodes and value.name not in kept and not value.is_graph_output()

    for node in reversed(model.graph) if packed else ():
        if node not in packed and all(map(is_unread, node.outputs)):
            gone.add(node)
    return frozenset(str(node.name) for node in gone)


def _warn_of_zeros(layers: Mapping[str, PackedLayer], context: Context) -> None:
    for name, layer in layers.items():
        if count := layer.parameters.get("exact_zeros"):
            outcome = "They are taken as -1; a2w1 would hold them"
            if layer.binary.levels.bits > 1:
                outcome = "Its inputs have two bits, which hold them"
            context.warn(
                "exact_zeros",
                f"In the samples, the Sign before {name!r} gave exactly 0 for {count} values, "
                f"which one bit cannot hold. {outcome}.",
            )
        if count := layer.parameters.get("zero_weights"):
            context.warn(
                "exact_zeros",
                f"{count} weights of {name!r} are exactly 0, which one bit cannot hold. "
                "They are taken as negative.",
            )
