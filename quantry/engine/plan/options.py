"""The forms that are open to each layer, given the layer, the target and the recipe."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from quantry.catalog.forms import BLOCK_FORMS, FORMS, STATIC_FORMS, Form
from quantry.catalog.schemes import SCHEMES
from quantry.engine.calibration.observe import Profile
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.choices import Choice
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.placement import Placement, Placer

Options = Mapping[Layer, Sequence[Form]]
"""The forms that each layer may take, in the graph's order."""

# A table under this share of all the weights, of positions say, would add its error to every token
# and save next to nothing. A judgement.
_SLIGHT_SHARE = 0.01
# Matmuls that are a smaller share together, as a classifier's head is, gain too little from blocks
# to be worth the newer runtime that those need. A judgement.
_MINOR_SHARE = 0.1


@dataclass(frozen=True)
class OpenForms:
    """Each layer's options, and what narrowed them for the layers that are left with one."""

    options: Options
    reasons: Mapping[Layer, str]


def find_options(model: ir.Model, constraints: Constraints, profile: Profile | None) -> OpenForms:
    """With no profile yet, every tensor is taken to have a usable range."""
    layers = constraints.layers(model)
    placer = Placer(model, layers, constraints, profile)
    total = sum(layer.size for layer in layers)
    few_matmuls = sum(layer.size for layer in layers if layer.is_matmul) < _MINOR_SHARE * total
    options, reasons = {}, {}
    for layer in layers:
        possible = possible_forms(layer, constraints, model.opset_imports[""])
        if profile is not None and input_peak(layer, profile) is None:
            possible = [form for form in possible if FORMS[form].family != "float8"]
        if few_matmuls and layer.is_matmul and _is_left_to_auto(layer, constraints):
            possible = [form for form in possible if form not in BLOCK_FORMS]
        obstacle = placer.obstacle(layer) if calibrated_bits(possible) else None
        is_slight = layer.size < _SLIGHT_SHARE * total
        options[layer], reason = _narrow(layer, constraints, possible, obstacle, is_slight)
        if reason:
            reasons[layer] = reason

    # A range taken at run time beats a calibrated one, unless the input is quantized anyway.
    in_integers = widest_placement(placer, options).after_convolutions
    for layer, forms in options.items():
        tensor = (profile or {}).get(str(layer.input))
        if tensor and tensor.histogram is None and "static" in forms:  # the user set its range
            options[layer] = ["static"]
        elif "dynamic" in forms and layer.input not in in_integers:
            options[layer] = _without_calibrated(forms)
    return OpenForms(options, reasons)


def _is_left_to_auto(layer: Layer, constraints: Constraints) -> bool:
    choice = constraints.choices[layer.name]
    return choice.scheme == "auto" and not choice.form and not constraints.target.runtime


def input_peak(layer: Layer, profile: Profile) -> float | None:
    """The largest magnitude that the layer's input had, unless that is unknown or infinite."""
    tensor = profile.get(str(layer.input))
    return None if tensor is None or tensor.unbounded else max(-tensor.low, tensor.high)


def restricted(options: Options, keep: Callable[[Form], bool]) -> Options:
    """Keep only some forms. A layer that has none of them keeps all that it has."""
    return {layer: list(filter(keep, forms)) or forms for layer, forms in options.items()}


def possible_forms(layer: Layer, constraints: Constraints, opset: int) -> list[Form]:
    """The forms that the layer could take on the target, whatever the scheme."""
    target, problem = constraints.target, constraints.problem(layer)
    if layer.op in target.float_weights:
        return ["float"]
    listed = (form for form in layer.forms if form in target.forms)
    return [f for f in listed if opset >= FORMS[f].least_opset and HANDLERS[f].applies(problem)]


def asked_forms(choice: Choice, possible: Collection[Form]) -> list[Form]:
    """The possible forms that the choice asks for, which may be none."""
    wanted = [form for form in choice.forms if form in possible]
    if choice.scheme == "auto" and not choice.form and "fp16-folded" in possible:
        # Where weights can be unpacked at load, 16-bit activations are as large and only slower.
        return [form for form in wanted if FORMS[form].activations.bits != 16]
    return wanted


def calibrated_bits(forms: Collection[Form]) -> int | None:
    """The activation bits of the first of these forms that needs calibrated ranges."""
    return next((FORMS[form].activations.bits for form in forms if form in STATIC_FORMS), None)


def widest_placement(placer: Placer, options: Options) -> Placement:
    """The placement in which every layer is calibrated that has such a form among its options."""
    bits = {layer: calibrated_bits(forms) for layer, forms in options.items()}
    return placer.place({w.node: n for layer, n in bits.items() if n for w in layer.weights})


def _narrow(
    layer: Layer,
    constraints: Constraints,
    possible: Sequence[Form],
    obstacle: str | None,
    is_slight: bool,
) -> tuple[list[Form], str | None]:
    """The layer's options, which are never empty, and the reason if they leave it no choice."""
    choice, binarisation = constraints.choices[layer.name], constraints.binarisation
    if packed := binarisation.layers.get(layer.name):
        return [packed.form], None
    if layer.name in binarisation.upstream:
        return ["float"], binarisation.reasons[layer.name]

    usable = _without_calibrated(possible) if obstacle else possible
    asked = choice.form or choice.scheme
    forms, reason = asked_forms(choice, usable), None
    if not forms or (forms == ["float"] and asked == "auto"):
        fallbacks = () if choice.scheme == "float" else SCHEMES[choice.scheme].fallbacks
        forms = [next((form for form in fallbacks if form in usable), "float")]
        lacking = "quantized" if asked == "auto" else asked
        reason = (obstacle if calibrated_bits(asked_forms(choice, possible)) else None) or (
            f"Target {constraints.target.name} has no {lacking} form for a {layer.op} with such "
            "weights."
        )
    elif choice.ruled:
        reason = f"A rule asks for {asked}."
    elif asked != "auto":
        reason = f"Scheme {asked} asks for it."
    elif len(forms) == 1:
        reason = f"It is the only form that target {constraints.target.name} has for it."

    if forms == ["int8-rows"] and is_slight and not choice.ruled and "fp16-folded" in usable:
        return ["fp16-folded"], (
            f"It is under {_SLIGHT_SHARE:.0%} of the weights, so 16 bits cost little and add "
            "almost no error."
        )
    return forms, reason if len(forms) == 1 else None


def _without_calibrated(forms: Collection[Form]) -> list[Form]:
    return [form for form in forms if form not in STATIC_FORMS]
