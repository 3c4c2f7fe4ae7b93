"""Building the report of a `quantize` or `compare` job, once, from all that was found."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from quantry.catalog.devices import CPU
from quantry.catalog.runtimes import number
from quantry.catalog.targets import TARGETS
from quantry.engine.evaluation.application import Application
from quantry.engine.evaluation.verify import Verified
from quantry.engine.partitions.regions import integer_regions
from quantry.engine.report.gain import Shortfall
from quantry.engine.report.runtime_kernels import not_integer
from quantry.engine.report.summary import summarise
from quantry.engine.report.warnings import warn_of_kernels, warn_of_result, warn_of_search
from quantry.engine.target_checks.compilers import find_compiler
from quantry.engine.target_checks.requirements import requirements
from quantry.engine.target_checks.rules import violations
from quantry.schemas.measurements import Requirements, Size
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import Layer, Report, SampleCounts, Search, TargetCheck


@dataclass(frozen=True)
class Origin:
    """How a verified model was made. For another tool's model only the recipe is known."""

    recipe: Recipe
    layers: list[Layer] | None = None
    search: Search | None = None
    shortfall: Shortfall | None = None
    objection: str = ""
    """A sentence that fails the model however accurate it is."""
    caveats: Sequence[str] = ()
    """Sentences on what the samples never exercised."""
    weights: int = 0
    """How many weights the layers have. Those that are tied or shared count once."""
    loaded_bytes: int | None = None


def build_report(job: Application, verified: Verified, origin: Origin) -> Report:
    """Put the verdict, its summary and its warnings together."""
    first, saved, splits, context = verified.first, verified.saved, job.splits, job.context
    float_bytes, layers = job.float_bytes, origin.layers or []
    size = Size(
        float_bytes=float_bytes,
        bytes=verified.bytes,
        ratio=float_bytes / verified.bytes,
        bits_per_weight=8 * verified.bytes / origin.weights if origin.weights else None,
        loaded_bytes=origin.loaded_bytes,
    )
    requires = requirements(*(part.model for part in saved))
    target = _target_check(job, verified, requires)
    kernels = first.kernels.model_copy(update={"not_integer": not_integer(layers)})
    warn_of_result(job, verified, target)
    if origin.layers is not None:
        warn_of_kernels(kernels, context)
    if origin.search:
        for_speed = (
            job.recipe.goal == "latency" and job.recipe.spends_budget and first.latency is not None
        )
        warn_of_search(origin.search, layers, for_speed, context)

    faults = [f"On {one.device.name}: {one.faults[0]}" for one in verified.others if one.faults]
    # Another tool's model is held to the default target's rules only by a warning.
    if target.violations and (origin.layers is not None or job.target != TARGETS[CPU.name]):
        faults.append(f"But it breaks a rule of target {target.name}. {target.violations[0]}")
    if (ceiling := job.recipe.max_size) and size.bytes > ceiling:
        smallest = ", and no mix of forms is smaller" if origin.search else ""
        faults.append(f"It takes {size.bytes:,} bytes, over `max_size` of {ceiling:,}{smallest}.")
    short = origin.shortfall
    if short:
        context.warn(short.code, f"{short.sentence} The report's `layers` have each node's form.")
    no_gain = bool(short and short.fails)
    verdict = "failed" if faults or no_gain or origin.objection else first.verdict
    blame = origin.search.blame if origin.search and first.verdict == "failed" else []
    remarks = [*faults, "" if no_gain else origin.objection, *verified.caveats, *origin.caveats]
    summary = summarise(verified, size, target, job.comparable, remarks, blame)
    return Report(
        verdict=verdict,
        summary=f"{short.sentence} {summary}" if short else summary,
        outputs=first.outputs,
        checks=first.checks,
        deciding=next(iter(first.checks), None),
        task=verified.task,
        size=size,
        latency=first.latency,
        times_ms=first.times_ms,
        kernels=kernels,
        device=first.device,
        offload=first.offload,
        requires=requires,
        verifications=verified.others,
        target=target,
        samples=SampleCounts(
            calibration=len(splits.calibration),
            search=len(splits.search),
            verdict=len(splits.verdict) if verified.judged else 0,
        ),
        verdict_fingerprint=splits.verdict.fingerprint() if verified.judged else None,
        layers=layers,
        regions=integer_regions(*(part.model for part in saved)),
        search=origin.search,
        recipe=origin.recipe,
        warnings=context.warnings,
    )


def _target_check(job: Application, verified: Verified, requires: Requirements) -> TargetCheck:
    target, built_by = job.target, None
    broken = [one for part in verified.saved for one in violations(part.model, target)]
    if target.runtime and number(requires.onnxruntime) > number(target.runtime):
        broken.append(
            f"It needs ONNX Runtime {requires.onnxruntime}, for {requires.reason}, and has to run "
            f"in {target.runtime}."
        )
    if target.compiler and verified.simulated and (compiler := find_compiler(target.compiler)):
        feeds = (part.baseline.feed or {} for part in job.parts)
        shapes = ({name: array.shape for name, array in feed.items()} for feed in feeds)
        paths = (part.path for part in verified.saved)
        refusals = list(filter(None, map(compiler.refusal, paths, shapes)))
        broken += [f"{compiler.name} does not build it: {one}" for one in refusals]
        built_by = None if refusals else compiler.name
    return TargetCheck(
        name=target.name,
        simulated=verified.simulated,
        violations=broken,
        shapes=fixed_inputs(verified.saved[0].model) if target.static_shapes else {},
        built_by=built_by,
    )


def fixed_inputs(model: ir.Model) -> dict[str, list[int]]:
    """The shape of each input that has a fixed one."""
    return {
        str(value.name): list(value.shape.numpy())
        for value in model.graph.inputs
        if value.shape is not None and value.shape.is_static() and not value.is_initializer()
    }
