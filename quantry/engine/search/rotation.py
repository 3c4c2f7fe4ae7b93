"""Deciding whether a model is quantized with its residual stream rotated, by trying both."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import FORMS, Form
from quantry.engine.algorithms.quarot import Rotated, rotate_stream
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.emit.emit import emit
from quantry.engine.evaluation.application import Application
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.passes.equivalence import EquivalenceCheck
from quantry.engine.plan.choices import default_choice
from quantry.engine.plan.options import restricted
from quantry.engine.plan.plan import Selection
from quantry.engine.plan.planner import Planner

# A judgement: enough samples to show a tenth of the noise, for a language model's windows.
_SAMPLES = 8
_TURN_FORM: Form = "w8"
_TURN_REASON = "It turns the rotated stream back, and all its error would reach the output."

Observe = Callable[[ir.Model], Planner]


def rotated_if_better(
    application: Application, part: int, model: ir.Model, observe: Observe
) -> Planner:
    """The planner of the model, or of its rotated copy if the recipe or the samples prefer that."""
    job = application.parts[part]
    asked = job.recipe.rotate
    wanted = _may_gain(application, part) if asked is None else asked
    rotated = _checked(job, model) if wanted else None
    if rotated is None:
        return observe(model)
    if asked:
        return _with_turn(observe(rotated.model), rotated)
    planners = []
    for index, one in enumerate((model, rotated.model)):
        with job.context.within_part(index, 2, 0.1, 0.5):
            planners.append(observe(one))
    planners[1] = _with_turn(planners[1], rotated)
    return min(planners, key=lambda planner: _noise(application, part, planner, rotated.turn))


def _may_gain(application: Application, part: int) -> bool:
    """Only weights of under 8 bits are rounded coarsely enough, and only samples can show it."""
    job = application.parts[part]
    if not (job.splits.calibration and job.comparable):
        return False
    if job.recipe.scheme == "auto":
        recipe = application.recipe
        return bool(recipe.goal == "size" or recipe.max_size or recipe.benchmark.answer_tokens)
    return FORMS[default_choice(job.recipe, job.target).forms[0]].weights.bits in range(2, 8)


def _checked(job: JobInputs, model: ir.Model) -> Rotated | None:
    rotated, context = rotate_stream(model), job.context
    if rotated is None:
        return None
    probes = [sample.feed for sample in job.splits.calibration.first(1)]
    if objection := EquivalenceCheck(model, probes, context.scratch).objection(rotated.model):
        context.warn("rewrites_skipped", f"The rewrite `rotate` was left out, because {objection}.")
        return None
    return rotated


def _with_turn(planner: Planner, rotated: Rotated) -> Planner:
    options, reasons = dict(planner.options), dict(planner.settled_reasons)
    for layer, forms in planner.options.items():
        is_free = layer.name == rotated.turn and not planner.constraints.choices[layer.name].ruled
        if is_free and all(FORMS[form].weights.bits < 8 for form in forms):
            options[layer], reasons[layer] = [_TURN_FORM], _TURN_REASON
    return replace(planner, options=options, settled_reasons=reasons, rotated=True)


def _noise(application: Application, part: int, planner: Planner, turn: str | None) -> float:
    """The noise in the outputs, with 4 bits wherever the layer has a choice."""
    probing = application.probing(part)
    samples = probing.samples.first(_SAMPLES)
    meter = probing.meter_on(samples)
    if meter is None:
        return 0.0
    options = restricted(planner.options, "w4".__eq__)
    mix = {layer: forms[0] for layer, forms in options.items()}
    mix |= {
        one: _TURN_FORM for one in mix if one.name == turn and _TURN_FORM in planner.options[one]
    }
    session = application.context.open(emit(planner.prepared, planner.plan(Selection(mix))).model)
    noises = ordered_map(
        lambda at: meter.noise(at, session.run(samples[at].feed)), range(len(samples))
    )
    return float(np.sum(list(noises)))
