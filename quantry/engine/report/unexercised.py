"""Sentences for the summary on what the verdict's samples left untried, each with a warning."""

from collections.abc import Collection, Sequence

import onnx_ir as ir

from quantry.engine.calibration.mixed_batches import ONE_RANGE_A_BATCH, mixes_loudness
from quantry.engine.evaluation.coverage import ConstantInput, constant_inputs, unreached_nodes
from quantry.engine.evaluation.job_inputs import JobInputs

_MOST_NAMED = 3


def unexercised(job: JobInputs, model: ir.Model, layers: Collection[str]) -> list[str]:
    """Say which of the model's `layers` never ran, and which inputs were never excited."""
    samples, warn, sentences = job.splits.verdict, job.context.warn, list[str]()
    if not job.comparable:
        return sentences
    if unreached := unreached_nodes(model, layers, samples, job.context):
        counted = f"{len(unreached)} of its {len(layers)} layers"
        sentences.append(
            f"{counted} lie in a branch that the samples never reached, and were exercised at "
            "most by Quantry's own steps through the cache."
            if job.through_cache
            else f"{counted} never ran: no verdict sample reached their branch."
        )
        warn(
            "layers_not_exercised",
            f"{sentences[-1]} They include {_listed(unreached)}. Add samples that reach them.",
        )
    constant = constant_inputs(samples)
    if job.through_cache:
        constant = [one for one in constant if one.value.size]
    if silent := [one for one in constant if one.is_silent]:
        sentences.append(
            f"{_inputs(silent)} empty or all zeros in every verdict sample, so other values were "
            "never exercised."
        )
        warn(
            "constant_input",
            f"{sentences[-1]} For a cache or a state, add samples from the middle of a real run.",
        )
    # One number that never varies is a setting, and needs no word in the summary.
    if fixed := [one for one in constant if not one.is_silent]:
        sentence = f"{_inputs(fixed)} the same in every verdict sample."
        sentences += [sentence] * any(one.value.size > _MOST_NAMED for one in fixed)
        warn("constant_input", f"{sentence} The verdict says nothing about other values.")
    return sentences


def silent_in_calibration(job: JobInputs) -> list[str]:
    """Say which inputs only calibration left silent, which the verdict's samples did excite."""
    silent = [one for one in constant_inputs(job.splits.calibration) if one.is_silent]
    if job.through_cache:  # the verdict has shown how the model does with a cache
        silent = [one for one in silent if one.value.size]
    if silent:
        said = {one.name for one in constant_inputs(job.splits.verdict) if one.is_silent}
        silent = [one for one in silent if one.name not in said]
    if not silent:
        return []
    sentence = f"{_inputs(silent)} empty or all zeros in every calibration sample."
    job.context.warn(
        "constant_input",
        f"{sentence} The layers after that were quantized with no calibrated ranges. Samples from "
        "the middle of a real run would give a faster or more accurate model.",
    )
    return [sentence]


def unbatched(job: JobInputs, forms: Collection[str]) -> list[str]:
    """Say that batches were never tried, where they would harm the quiet samples."""
    samples = job.splits.verdict
    if ONE_RANGE_A_BATCH.isdisjoint(forms) or not samples:
        return []
    if not mixes_loudness(job.upload.model, samples):
        return []
    sentence = "The verdict does not hold for batches that mix loud samples with quiet ones."
    job.context.warn(
        "batch_shares_a_range",
        f"{sentence} Some layers take one range for a whole batch. Run such samples apart, or use "
        "scheme `int8`, which gives each row its own range.",
    )
    return [sentence]


def _inputs(inputs: Sequence[ConstantInput]) -> str:
    names = _listed([one.name for one in inputs])
    return f"The inputs {names} were" if inputs[1:] else f"The input {names} was"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more
