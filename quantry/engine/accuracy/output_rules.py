"""Working out each output's spec, from the recipe's rules and what the first sample shows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from quantry.catalog.metrics import METRICS
from quantry.engine.accuracy.boxes import Detector
from quantry.engine.accuracy.classes import are_probabilities, class_numbers, recognise_class_axis
from quantry.engine.accuracy.families.registry import applies
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.data.samples import Sample
from quantry.engine.graph.name_patterns import matching
from quantry.engine.tensors.arrays import Array, Feed
from quantry.engine.tensors.masks import align, padding_mask
from quantry.errors import InputError
from quantry.schemas.outputs import Budget, OutputRule


def resolve_rules(names: Sequence[str], rules: Sequence[OutputRule]) -> dict[str, OutputRule]:
    """Gives each output one rule, made of the fields that the rules which match it set."""
    resolved = {name: OutputRule(name=name) for name in names}
    for rule in rules:
        fields = {key: value for key, value in rule if value is not None and key != "name"}
        for name in matching(rule.name, names, "output"):
            budget = Budget(**_limits(resolved[name].budget) | _limits(rule.budget))
            resolved[name] = resolved[name].model_copy(update=fields | {"budget": budget})
    return resolved


def output_specs(
    model: ir.Model,
    sample: Sample,
    outputs: Mapping[str, Array],
    budget: Budget,
    rules: Sequence[OutputRule],
) -> list[OutputSpec]:
    """Gives the spec of each output that is not ignored.

    Raises `InputError` for a rule that does not fit its output, or a limit that applies to none.
    """
    resolved = resolve_rules(list(outputs), rules)
    values = {value.name: value for value in model.graph.outputs}
    specs = [
        _spec_of(model, values[name], rule, sample, outputs, budget)
        for name, rule in resolved.items()
        if not rule.ignore
    ]
    specs = _judge_selections_by_boxes(specs)
    _check_applies(budget, specs, list(outputs))
    for rule in rules:
        names = matching(rule.name, list(outputs), "output")
        if rule.budget and not all(resolved[name].ignore for name in names):
            _check_applies(rule.budget, [one for one in specs if one.name in names], names)
    return specs


def _limits(budget: Budget | None) -> dict[str, float]:
    return budget.model_dump(exclude_none=True) if budget else {}


def _spec_of(
    model: ir.Model,
    value: ir.Value,
    rule: OutputRule,
    sample: Sample,
    outputs: Mapping[str, Array],
    budget: Budget,
) -> OutputSpec:
    first = outputs[rule.name]
    numeric = first.dtype.kind == "f"
    declared = list(value.shape or [])
    declared = declared if len(declared) == first.ndim else []
    detector = _detector(rule, outputs)
    class_axis = _stated_class_axis(rule, first)
    if rule.class_axis is None and numeric and not detector:
        class_axis = recognise_class_axis(rule.name, first, sample.labels)
    mask = _stated_mask(rule, sample.feed, first)
    if rule.mask is None:
        mask = _plain_mask(model, value, sample.feed, first)

    channel_axes = _channel_axes(model, declared, first) if numeric else ()
    if class_axis is not None:
        channel_axes = (class_axis,)
    elif mask and (keep := align(sample.feed, mask, first.shape)) is not None:
        channel_axes = tuple(axis for axis in channel_axes if keep.shape[axis] == 1)

    truth = None if class_axis is None else class_numbers(sample.labels, first.shape, class_axis)
    found = {"class_axis": class_axis, "mask": mask}
    spec = OutputSpec(
        name=rule.name,
        numeric=numeric,
        fixed_axes=tuple(axis for axis, size in enumerate(declared) if isinstance(size, int)),
        channel_axes=channel_axes,
        class_axis=class_axis,
        probabilities=class_axis is not None and are_probabilities(first, class_axis),
        labelled=truth is not None,
        mask=mask,
        detector=detector,
        recognised=tuple(k for k, v in found.items() if v is not None and getattr(rule, k) is None),
    )
    limits = _limits(budget) | _limits(rule.budget)
    return replace(spec, limits={key: limit for key, limit in limits.items() if applies(key, spec)})


def _bad_rule(message: str) -> InputError:
    return InputError("bad_output_rule", message)


def _only_match(pattern: str, names: Sequence[str], what: str) -> str:
    found = matching(pattern, names, what)
    if len(found) > 1:
        raise _bad_rule(f"{pattern!r} must name one {what}, but matches {', '.join(found)}.")
    return found[0]


def _detector(rule: OutputRule, outputs: Mapping[str, Array]) -> Detector | None:
    if rule.boxes is None:
        return None
    if rule.class_axis is not None:
        raise _bad_rule(f"Output {rule.name!r} has both `boxes` and `class_axis`. Keep one.")
    patterns = {"scores": rule.boxes.scores, "classes": rule.boxes.classes}
    named = {k: _only_match(v, list(outputs), "output") for k, v in patterns.items() if v}
    if outputs[rule.name].dtype.kind not in "fiu":
        raise _bad_rule(f"Output {rule.name!r} holds no numbers, so `boxes` cannot read it.")
    return Detector.fit(rule.name, rule.boxes.model_copy(update=named), outputs)


def _stated_class_axis(rule: OutputRule, first: Array) -> int | None:
    axis = rule.class_axis
    if axis is None or axis is False:
        return None
    if first.dtype.kind != "f":
        raise _bad_rule(
            f"Output {rule.name!r} holds {first.dtype}, not scores. Leave `class_axis` out: "
            "its `agreement` is the share of equal values."
        )
    if not -first.ndim <= axis < first.ndim or first.shape[axis] == 1:
        raise _bad_rule(
            f"Output {rule.name!r} has shape {list(first.shape)}, so `class_axis` {axis} is not an "
            "axis with two classes or more. Axes count from 0, the batch included."
        )
    return axis % first.ndim


def _stated_mask(rule: OutputRule, feed: Feed, first: Array) -> str | None:
    if rule.mask is None or rule.mask is False:
        return None
    name = _only_match(rule.mask, list(feed), "input")
    if feed[name].dtype.kind not in "biuf" or align(feed, name, first.shape) is None:
        raise _bad_rule(
            f"Input {name!r} of shape {list(feed[name].shape)} cannot mask output {rule.name!r} of "
            f"shape {list(first.shape)}: the output needs an axis for each of the mask's."
        )
    return name


def _plain_mask(model: ir.Model, value: ir.Value, feed: Feed, first: Array) -> str | None:
    """The padding mask, unless the output's length equals the mask's only by chance."""
    name = padding_mask(feed)
    keep = align(feed, name, first.shape) if name else None
    if name is None or keep is None:
        return None
    positions = next((axis for axis in range(1, keep.ndim) if keep.shape[axis] > 1), 1)
    mask_shape = next(given.shape for given in model.graph.inputs if given.name == name)
    length = mask_shape[-1] if mask_shape else None
    size = value.shape[positions] if value.shape and len(value.shape) == first.ndim else None
    if isinstance(size, int) and not isinstance(length, int):
        return None
    named_alike = isinstance(size, ir.SymbolicDim) and size.value is not None and size == length
    if named_alike or (first.ndim == 3 and positions == 1):
        return name
    a_score_a_position = first.ndim == 2 and "logits" in (value.name or "").split("_")[1:]
    return name if a_score_a_position else None


def _channel_axes(
    model: ir.Model, declared: Sequence[int | ir.SymbolicDim], first: Array
) -> tuple[int, ...]:
    if first.ndim < 2:
        return (0,) if declared and isinstance(declared[0], int) else ()
    last = first.ndim - 1
    channels_first = first.ndim > 3 and not first.shape[last] <= 4 < first.shape[1]
    axes = (1, last) if channels_first else (last, 1)
    # A length or height that an input sets is a position, however steady the samples keep it.
    lengths = {
        size.value
        for given in model.graph.inputs
        for size in given.shape or []
        if isinstance(size, ir.SymbolicDim) and size.value
    }
    positions = {axis for axis, size in enumerate(declared) if str(size) in lengths}
    return tuple(axis for axis in dict.fromkeys(axes) if axis not in positions)


def _judge_selections_by_boxes(specs: list[OutputSpec]) -> list[OutputSpec]:
    """Two rows of a detection list that swap places are no error, except value by value."""
    lists = [
        spec.detector
        for spec in specs
        if spec.detector and spec.detector.selected and "agreement" in spec.limits
    ]
    boxes = {detector.name for detector in lists}
    companions = {name for detector in lists for name in detector.companions}
    return [
        replace(one, limits={"agreement": one.limits["agreement"]}) if one.name in boxes else one
        for one in specs
        if one.name not in companions
    ]


def _check_applies(budget: Budget, specs: Sequence[OutputSpec], names: Sequence[str]) -> None:
    """A limit on floats is not refused, as the default budget has one whatever the outputs are."""
    for key in _limits(budget):
        row = METRICS[key]
        if row.family != "power" and not any(key in spec.limits for spec in specs):
            listed = ", ".join(map(repr, names[:5])) + (", …" if len(names) > 5 else "")
            fix = json.dumps({"outputs": [{"name": names[0], "class_axis": -1}]})
            raise InputError(
                "budget_not_applicable",
                f"The `{key}` budget applies to none of the outputs ({listed}). "
                f"It needs {row.needs}. To name a class axis, add `{fix}` to the recipe.",
            )
