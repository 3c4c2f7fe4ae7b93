"""Rewriting a model for weights of few bits, and trying it with and without a rotated stream."""

import logging
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import FORMS, Form
from quantry.engine.accuracy.float_model import WHOLE_BYTES
from quantry.engine.algorithms.frequent_tokens import split_frequent_tokens
from quantry.engine.algorithms.quarot import Rotated, rotate_stream
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.emit.emit import emit
from quantry.engine.evaluation.application import Application, NoiseMeter
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.graph.residual_stream import find_stream
from quantry.engine.partitions.blocks import float32_bytes
from quantry.engine.passes.equivalence import EquivalenceCheck
from quantry.engine.plan.choices import default_choice
from quantry.engine.plan.plan import Selection
from quantry.engine.plan.planner import Planner

_log = logging.getLogger(__name__)

# A judgement: enough samples to show a tenth of the noise, for a language model's windows.
_SAMPLES, _FEWEST_SAMPLES = 8, 16
_WIDE_FORMS: tuple[Form, ...] = ("w8", "w8-folded")
_TURN_REASON = (
    "It turns into or out of the rotated stream, and all its error would reach the output."
)
_FREQUENT_REASON = "These are the most frequent tokens, on which most of a prediction rests."

Observe = Callable[[ir.Model, Samples, str], Planner]
"""Makes the planner of a model on these samples. The text tells the two models apart."""


def rotated_if_better(
    application: Application, part: int, model: ir.Model, observe: Observe
) -> Planner:
    """The planner of the model as it suits few bits, if it is to have those.

    Its stream is rotated if the recipe or the samples prefer that.
    """
    job = application.parts[part]
    asked, samples = job.recipe.rotate, job.splits.calibration
    if asked is None and not _has_few_bits(application, part):
        return observe(model, samples, "plain")
    # Trying both on a very large model would take hours, and much disk.
    fits = float32_bytes(job.upload.model) <= WHOLE_BYTES
    if not (samples and (fits or asked) and find_stream(model)):
        rotated = _checked(job, model) if asked else None
        return _observed(job, rotated or model, samples, observe)
    # Neither is calibrated on the samples that compare them, even where the recipe has decided.
    probed = application.probing(part).samples
    held = probed.take(range(len(probed) - min(_SAMPLES, len(probed) // 8), len(probed)))
    fitted = samples.take(at for at, one in enumerate(samples.digests) if one not in held.digests)
    rotated = None if asked is False else _checked(job, model)
    if asked or rotated is None:
        return _observed(job, rotated or model, fitted, observe)
    with job.context.within_part(0, 2, 0.1, 0.5):
        plain = _observed(job, model, fitted, observe)
    with job.context.within_part(1, 2, 0.1, 0.5):
        turned = _observed(job, rotated, fitted, observe)
    meter = application.probing(part).meter_on(held)
    if meter is None:
        return plain
    noise = partial(_noise, held, meter, job.context)
    return min(plain, turned, key=lambda one: one.saved.remembered("noise", partial(noise, one)))


def _has_few_bits(application: Application, part: int) -> bool:
    """Only weights of under 8 bits are rounded coarsely enough, and only samples can show it."""
    job = application.parts[part]
    if len(job.splits.calibration) < _FEWEST_SAMPLES or not job.comparable:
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


def _observed(
    job: JobInputs, model: ir.Model | Rotated, samples: Samples, observe: Observe
) -> Planner:
    """The planner, in which the layers that a scheme of few bits would ruin have 8."""
    is_rotated, reasons = isinstance(model, Rotated), dict[str, str]()
    if isinstance(model, Rotated):
        reasons = dict.fromkeys(model.turns, _TURN_REASON)
        model = model.model
    wide = next((form for form in _WIDE_FORMS if form in job.target.forms), None)
    patterns = [rule.name for rule in job.recipe.rules if rule.name]

    def alike(*names: str) -> bool:
        return len({any(fnmatchcase(name, one) for one in patterns) for name in names}) == 1

    if wide and samples and (split := split_frequent_tokens(model, samples, alike)):
        model, reasons = split.model, reasons | {split.frequent: _FREQUENT_REASON}
    planner = observe(model, samples, "rotated" if is_rotated else "plain")
    options, settled = dict(planner.options), dict(planner.settled_reasons)
    for layer, forms in planner.options.items():
        is_free = layer.name in reasons and not planner.constraints.choices[layer.name].ruled
        if wide and is_free and all(FORMS[form].weights.bits < 8 for form in forms):
            options[layer], settled[layer] = [wide], reasons[layer.name]
    delicate = frozenset(reasons)
    return replace(
        planner, options=options, settled_reasons=settled, rotated=is_rotated, delicate=delicate
    )


def _noise(samples: Samples, meter: NoiseMeter, context: Context, planner: Planner) -> float:
    """The noise in the outputs, with 4 bits wherever the layer has a choice."""
    mix = {}
    for layer, forms in planner.options.items():
        wanted = _WIDE_FORMS if layer.name in planner.delicate else ("w4",)
        mix[layer] = next((form for form in wanted if form in forms), forms[0])
    session = context.open(emit(planner.prepared, planner.plan(Selection(mix))).model)
    noises = ordered_map(
        lambda at: meter.noise(at, session.run(samples[at].feed)), range(len(samples))
    )
    noise = float(np.sum(list(noises)))
    _log.info("With rotation %s, the outputs' noise is %.3g.", planner.rotated, noise)
    return noise
