"""Building the report of a `quantize` or `compare` job, once, from all that was found."""

from collections.abc import Sequence
from dataclasses import dataclass

from quantry.engine.evaluation.application import Application
from quantry.engine.evaluation.verify import Verified
from quantry.engine.partitions.regions import integer_regions
from quantry.engine.report.gain import Shortfall
from quantry.engine.report.runtime_kernels import not_integer
from quantry.engine.report.summary import summarise
from quantry.engine.report.warnings import warn_of_kernels, warn_of_result, warn_of_search
from quantry.engine.target_checks.rules import violations
from quantry.schemas.measurements import Size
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
    target = TargetCheck(
        name=job.target.name,
        simulated=verified.simulated,
        violations=[broken for part in saved for broken in violations(part.model, job.target)],
    )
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
