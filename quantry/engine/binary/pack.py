"""Packing the layers of a prepared model to one-bit weights."""

from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from quantry.engine.binary.quantizers import past_clips
from quantry.engine.binary.sites import FORMS, Site, find_sites, layers_before
from quantry.engine.binary.solutions import UNSEEN, Solution, Unpackable, solution_for
from quantry.engine.binary.watch import watch
from quantry.engine.calibration.observe import Profile
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.editor import Editor
from quantry.engine.packed.layer import BinaryLayer, pack_bits
from quantry.engine.packed.matching import sliding_of
from quantry.engine.packed.writing import Writer
from quantry.engine.plan.choices import Choices
from quantry.errors import InputError
from quantry.schemas import report

_UPSTREAM = "Any error in it would flip the trained levels of a packed layer after it."


@dataclass
class Packed:
    layers: list[report.Layer] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """By node: why a layer that was asked for low bits kept its float weights."""
    upstream: list[str] = field(default_factory=list)
    """Layers that must stay float for the trained ones after them to lose nothing."""


def pack_layers(
    model: ir.Model, choices: Choices, samples: Samples, profile: Profile | None, context: Context
) -> Packed:
    """Edits the model in place."""
    packed = Packed()
    sites = find_sites(model, choices, packed.reasons)
    if not sites:
        return packed
    seen = watch(
        model,
        [site.layer for site in sites if not site.is_trained],
        {s.layer: s.quantizer for s in sites if s.quantizer and s.quantizer.with_ties},
        samples,
        context,
    )
    values = {value.name: value for node in model.graph for value in node.outputs}
    edits = []
    for site in sites:
        try:
            solution = solution_for(site, seen, profile or {})
            layer = _binary_layer(site, solution)
        except Unpackable as reason:
            packed.reasons[site.layer.name] = str(reason)
            continue
        packed.layers.append(_row(site, solution))
        x = past_clips(solution.quantizer.input, layer.levels.thresholds)
        edits.append((layer, site.node, x, values[site.layer.weights[0].output]))
    if not edits and not samples and profile is None and UNSEEN in packed.reasons.values():
        raise InputError(
            "data_required",
            "This model was not trained for one or two bits, so its thresholds must come from "
            "sample data. Give a dataset (--data) or a profile.",
        )
    if edits and all(row.parameters["lossless"] == "yes" for row in packed.layers):
        packed.upstream = layers_before(model, [node for _, node, _, _ in edits], choices)
        packed.reasons = dict.fromkeys(packed.upstream, _UPSTREAM) | packed.reasons
    writer = Writer(Editor(model))
    for edit in reversed(edits):  # so that no edit replaces a tensor that a later one reads
        writer.write(*edit)
    _warn_of_zeros(packed.layers, context)
    return packed


def _binary_layer(site: Site, solution: Solution) -> BinaryLayer:
    layer, filters = site.layer, solution.filters
    kernel = layer.window.kernel if layer.window else ()
    shape = (-1, *(1, 1, *kernel)[-2:], layer.channels)
    binary = BinaryLayer(
        pack_bits((layer.weights[0].matrix() > 0).T.reshape(shape)),
        layer.channels,
        solution.quantizer.levels,
        filters.scale.astype(np.float32),
        filters.bias.astype(np.float32),
        sliding_of(site.node, len(kernel)),
        len(kernel),
    )
    if not binary.is_exact:
        raise Unpackable("Its sums would be too large for float32 to hold exactly.")
    if binary.sliding.is_disputed(binary.kernel):
        raise Unpackable("Runtimes disagree on SAME padding with its strides. Give it `pads`.")
    return binary


def _row(site: Site, solution: Solution) -> report.Layer:
    levels, unit = solution.quantizer.levels, solution.quantizer.unit
    parameters: dict[str, int | float | str] = {
        "weight_bits": 1,
        "activation_bits": levels.bits,
        "offset": levels.thresholds[0],
        "step": levels.step * unit,
        "lowest": levels.low * unit,
        "lossless": "yes" if solution.is_lossless else "no",
        **solution.zeros,
    }
    return report.Layer(
        name=site.layer.name,
        op=site.layer.op,
        form=FORMS[levels.bits],
        kernel="bitserial",
        steps=[] if site.is_trained or solution.is_lossless else ["bias-correction"],
        parameters=parameters,
        sqnr_db=solution.filters.sqnr_db,
    )


def _warn_of_zeros(rows: list[report.Layer], context: Context) -> None:
    for row in rows:
        if count := row.parameters.get("exact_zeros"):
            outcome = "They are taken as -1; a2w1 would hold them"
            if row.form == "a2w1":
                outcome = "Its inputs have two bits, which hold them"
            context.warn(
                "exact_zeros",
                f"In the samples, the Sign before {row.name!r} gave exactly 0 for {count} values, "
                f"which one bit cannot hold. {outcome}.",
            )
        if count := row.parameters.get("zero_weights"):
            context.warn(
                "exact_zeros",
                f"{count} weights of {row.name!r} are exactly 0, which one bit cannot hold. "
                "They are taken as negative.",
            )
