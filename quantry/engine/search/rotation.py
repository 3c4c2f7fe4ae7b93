"""Deciding whether a model is quantized with its residual stream rotated, by trying both."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import FORMS, Form
from quantry.engine.accuracy.float_model import WHOLE_BYTES
from quantry.engine.algorithms.quarot import Rotated, rotate_stream
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.emit.emit import emit
from quantry.engine.evaluation.application import Application, NoiseMeter
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.partitions.blocks import float32_bytes
from quantry.engine.passes.equivalence import EquivalenceCheck
from quantry.engine.plan.choices import default_choice
from quantry.engine.plan.options import restricted
from quantry.engine.plan.plan import Selection
from quantry.engine.plan.planner import Planner

# A judgement: enough samples to show a tenth of the noise, for a language model's windows.
_SAMPLES, _FEWEST_SAMPLES = 8, 16
_TURN_FORM: Form = "w8"
_TURN_REASON = (
    "It turns into or out of the rotated stream, and all its error would reach the output."
)

Observe = Callable[[ir.Model, Samples, str], Planner]
"""Makes the planner of a model on these samples. The text tells the two models apart."""


def rotated_if_better(
    application: Application, part: int, model: ir.Model, observe: Observe
) -> Planner:
    """The planner of the model, or of its rotated copy if the recipe or the samples prefer that."""
    job = application.parts[part]
    asked = job.recipe.rotate
    wanted = _may_gain(application, part) if asked is None else asked
    rotated = _checked(job, model) if wanted else None
    samples = job.splits.calibration
    if rotated is None:
        return observe(model, samples, "plain")
    # The rotated model has to win on samples that only the plain one was calibrated on.
    probed = application.probing(part).samples
    held = probed.take(range(len(probed) - min(_SAMPLES, len(probed) // 8), len(probed)))
    fitted = samples.take(at for at, one in enumerate(samples.digests) if one not in held.digests)
    if asked:
        return _with_turns(observe(rotated.model, fitted, "rotated"), rotated)
    with job.context.within_part(0, 2, 0.1, 0.5):
        plain = observe(model, samples, "plain")
    with job.context.within_part(1, 2, 0.1, 0.5):
        turned = _with_turns(observe(rotated.model, fitted, "rotated"), rotated)
    meter = application.probing(part).meter_on(held)
    if meter is None:
        return plain
    noise = partial(_noise, held, meter, rotated.turns, job.context)
    return min(plain, turned, key=lambda one: one.saved.remembered("noise", partial(noise, one)))


def _may_gain(application: Application, part: int) -> bool:
    """Only weights of under 8 bits are rounded coarsely enough, and only samples can show it."""
    job = application.parts[part]
    if len(job.splits.calibration) < _FEWEST_SAMPLES or not job.comparable:
        return False
    if float32_bytes(job.upload.model) > WHOLE_BYTES:  # trying both would take hours, and much disk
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


def _with_turns(planner: Planner, rotated: Rotated) -> Planner:
    options, reasons = dict(planner.options), dict(planner.settled_reasons)
    for layer, forms in planner.options.items():
        is_free = layer.name in rotated.turns and not planner.constraints.choices[layer.name].ruled
        if is_free and all(FORMS[form].weights.bits < 8 for form in forms):
            options[layer], reasons[layer] = [_TURN_FORM], _TURN_REASON
    return replace(planner, options=options, settled_reasons=reasons, rotated=True)


def _noise(
    samples: Samples, meter: NoiseMeter, turns: Collection[str], context: Context, planner: Planner
) -> float:
    """The noise in the outputs, with 4 bits wherever the layer has a choice."""
    options = restricted(planner.options, "w4".__eq__)
    mix = {layer: forms[0] for layer, forms in options.items()}
    mix |= {
        one: _TURN_FORM for one in mix if one.name in turns and _TURN_FORM in planner.options[one]
    }
    session = context.open(emit(planner.prepared, planner.plan(Selection(mix))).model)
    noises = ordered_map(
        lambda at: meter.noise(at, session.run(samples[at].feed)), range(len(samples))
    )
    return float(np.sum(list(noises)))
