"""Working out each output's spec, from the recipe's rules and what the first sample shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from quantry.catalog.metrics import METRICS
from quantry.engine.accuracy.boxes import Detector
from quantry.engine.accuracy.classes import are_probabilities, is_text, labels_for
from quantry.engine.accuracy.families.registry import applies
from quantry.engine.accuracy.fixes import Criteria, limits_of
from quantry.engine.accuracy.guesses import (
    are_scores,
    guess_class_axis,
    guess_mask,
    is_named_logits,
    may_hold_classes,
)
from quantry.engine.accuracy.origins import is_squashed, origin_of
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.data.samples import Sample
from quantry.engine.graph.name_patterns import matching
from quantry.engine.tensors.arrays import Array, Feed
from quantry.engine.tensors.masks import align
from quantry.errors import InputError
from quantry.schemas.outputs import Budget, OutputRule


def resolve_rules(names: Sequence[str], rules: Sequence[OutputRule]) -> dict[str, OutputRule]:
    """Gives each output one rule, made of the fields that the rules which match it set."""
    resolved = {name: OutputRule(name=name) for name in names}
    for rule in rules:
        fields = {key: value for key, value in rule if value is not None and key != "name"}
        for name in matching(rule.name, names, "output"):
            budget = Budget(**limits_of(resolved[name].budget) | limits_of(rule.budget))
            resolved[name] = resolved[name].model_copy(update=fields | {"budget": budget})
    return resolved


def output_specs(
    model: ir.Model, sample: Sample, outputs: Mapping[str, Array], criteria: Criteria
) -> list[OutputSpec]:
    """Gives the spec of each output that is not ignored, going by one sample and its outputs.

    Raises `InputError` for a rule that does not fit its output.
    """
    resolved = resolve_rules(list(outputs), criteria.rules)
    values = {value.name: value for value in model.graph.outputs}
    specs = [
        _spec_of(model, values[name], rule, sample, outputs, criteria.budget)
        for name, rule in resolved.items()
        if not rule.ignore
    ]
    return _judge_selections_by_boxes(list(_guess_decisions(specs, resolved, sample, outputs)))


def with_limits(spec: OutputSpec) -> OutputSpec:
    """The spec with those limits of its budget that apply to it."""
    return replace(spec, limits={k: limit for k, limit in spec.budget.items() if applies(k, spec)})


def _spec_of(
    model: ir.Model,
    value: ir.Value,
    rule: OutputRule,
    sample: Sample,
    outputs: Mapping[str, Array],
    budget: Budget,
) -> OutputSpec:
    first = outputs[rule.name]
    # An empty sequence does not show the type of its values.
    floats = first.dtype.kind == "f" and bool(
        first.size or value.dtype is None or value.dtype.is_floating_point()
    )
    declared = list(value.shape or []) if isinstance(value.type, ir.TensorType) else []
    declared = declared if len(declared) == first.ndim else []
    detector = _detector(rule, outputs)
    class_axis, threshold = _stated_class_axis(rule, first), _stated_threshold(rule, first)
    by_labels = False
    a_score_a_row = first.shape == (len(sample.rows),)
    if rule.class_axis is None and floats and not detector and threshold is None:
        class_axis = None if a_score_a_row else guess_class_axis(rule.name, first, sample.labels)
        by_labels = class_axis is not None and guess_class_axis(rule.name, first, None) is None
    mask = _stated_mask(rule, sample.feed, first)
    if rule.mask is None:
        mask = guess_mask(model, value, sample.feed, first)

    channel_axes = _channel_axes(model, declared, first)
    if class_axis is not None:
        channel_axes = (class_axis,)
    elif isinstance(value.type, ir.SequenceType) and first.ndim == 1:
        channel_axes = (0,)  # its tensors, which lie end to end, may differ widely in size
    elif mask and (keep := align(sample.feed, mask, first.shape)) is not None:
        channel_axes = tuple(axis for axis in channel_axes if keep.shape[axis] == 1)

    found = {"class_axis": class_axis, "mask": mask}
    origin = origin_of(value)
    spec = OutputSpec(
        name=rule.name,
        numeric=floats,
        discrete=not floats,
        fixed_axes=tuple(axis for axis, size in enumerate(declared) if isinstance(size, int)),
        channel_axes=channel_axes,
        class_axis=class_axis,
        probabilities=class_axis is not None and are_probabilities(first, class_axis),
        threshold=threshold,
        mask=mask,
        detector=detector,
        origin="label" if origin == "amount" and first.dtype.kind not in "iu" else origin,
        squashed=floats and is_squashed(value),
        axis_by_labels=by_labels,
        recognised=tuple(k for k, v in found.items() if v is not None and getattr(rule, k) is None),
        budget=limits_of(budget) | limits_of(rule.budget),
    )
    return _with_labels(spec, sample, first)


def _with_labels(spec: OutputSpec, sample: Sample, first: Array) -> OutputSpec:
    truth = labels_for(sample.labels, first.shape, spec.class_axis)
    labelled = truth is not None and spec.decides and not spec.detector
    if truth is not None and spec.discrete:
        labelled = labelled and is_text(truth) == is_text(first)
    return with_limits(replace(spec, labelled=labelled))


def _guess_decisions(
    specs: Sequence[OutputSpec],
    rules: Mapping[str, OutputRule],
    sample: Sample,
    outputs: Mapping[str, Array],
) -> Iterator[OutputSpec]:
    """One sigmoid score or logit decides. So may other values, if a limit has no other meaning."""
    applied = {key for spec in specs for key in spec.limits}
    companions = {name for one in specs if one.detector for name in one.detector.companions}
    for spec in specs:
        first, rule = outputs[spec.name], rules[spec.name]
        single = first.size == max(len(sample.rows), 1)
        scores = (spec.squashed and are_scores(first)) or is_named_logits(spec.name)
        own = limits_of(rule.budget)
        unmet = (key for key in spec.budget if key in own or key not in applied)
        wanted = any(METRICS[key].family == "decisions" for key in unmet)
        free = rule.threshold is None and not spec.decides and spec.name not in companions
        is_only_reading = len(specs) == 1 and "agreement" in spec.budget and rule.class_axis is None
        if free and ((single and scores) or (wanted and (single or scores))):
            # Its value is settled once all samples have shown whether these are probabilities.
            guessed = replace(spec, threshold=0.0, recognised=(*spec.recognised, "threshold"))
            spec = _with_labels(guessed, sample, first)
        elif free and is_only_reading and may_hold_classes(spec.name, first):
            recognised = *spec.recognised, "class_axis"
            guessed = replace(spec, class_axis=1, channel_axes=(1,), recognised=recognised)
            spec = _with_labels(guessed, sample, first)
        yield spec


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
    if rule.class_axis is not None and rule.class_axis is not False:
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
            "axis with two classes or more. Axes count from 0, the batch included. For a single "
            "score, leave `class_axis` out, and `threshold` decides."
        )
    return axis % first.ndim


def _stated_threshold(rule: OutputRule, first: Array) -> float | None:
    if rule.threshold is None or rule.threshold is False:
        return None
    if first.dtype.kind != "f":
        raise _bad_rule(f"Output {rule.name!r} holds {first.dtype}, so leave `threshold` out.")
    if rule.boxes or (rule.class_axis is not None and rule.class_axis is not False):
        other = "boxes" if rule.boxes else "class_axis"
        raise _bad_rule(f"Output {rule.name!r} has both `threshold` and `{other}`. Keep one.")
    return rule.threshold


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
        with_limits(replace(one, budget={"agreement": one.limits["agreement"]}))
        if one.name in boxes
        else one
        for one in specs
        if one.name not in companions
    ]
