"""Three disjoint sets of samples: to calibrate, to search, and for the verdict."""

from collections.abc import Collection
from dataclasses import dataclass

from quantry.engine.context import Context
from quantry.engine.data.samples import Sample, Samples
from quantry.schemas.recipe import SampleLimits

# These four are judgements, not tuned. More samples than the limits cost time and change little,
# and a recipe's `samples` can ask for more. The two last only decide when to warn.
_USUAL_LIMITS = {"calibration": 256, "search": 256, "verdict": 1024}
_ENOUGH_TO_CALIBRATE = 128
_FEW_TO_CALIBRATE = 16
_FEW_TO_JUDGE = 8


@dataclass(frozen=True)
class Splits:
    """The samples that calibrate, those that the search sees, and those for the verdict."""

    calibration: Samples
    search: Samples
    verdict: Samples


def _no_sample(position: int) -> Sample:
    raise IndexError(position)


NO_SAMPLES = Samples(_no_sample, (), ())


def split_samples(
    data: Samples,
    evaluation: Samples,
    profiled: Collection[str],
    searching: bool,
    limits: SampleLimits,
    context: Context,
) -> Splits:
    """Divide samples among calibration, the search and the verdict.

    `profiled` has the hashes of the samples that a given profile has seen.

    Samples go in the order of their hashes, which shuffles data that was sorted by class and gives
    the same sets whatever the file's order. Calibration takes from the front and the verdict from
    the back, so a recipe with a report's counts gets the same two sets again.
    """
    most = _USUAL_LIMITS | limits.model_dump(exclude_none=True)
    known = {*data.digests, *profiled}
    verdict = _distinct(evaluation, without=known)
    if repeated := sum(digest in known for digest in evaluation.digests):
        then = "are left out of the verdict" if verdict else "prove nothing, so none is used"
        context.warn(
            "evaluation_repeats_calibration",
            f"{repeated} of the {len(evaluation)} evaluation samples are also calibration data. "
            f"They {then}.",
        )
    seen = _distinct(data, without=set(data.digests).difference(profiled))
    pool = _distinct(data, without=profiled)

    if not verdict:
        if seen:
            held = (len(pool) + 1) // 2 if searching else len(pool)
        elif searching:
            held = round(len(pool) / 4 + 0.01)
        else:
            plenty = min(len(pool) - _ENOUGH_TO_CALIBRATE, len(pool) // 2)
            held = max(round(len(pool) / 4 + 0.01), plenty)
        held = max(held, len(pool) - most["calibration"] - searching * most["search"])
        pool, verdict = _cut(pool, min(held, most["verdict"]))
    search = NO_SAMPLES
    if searching:
        pool, search = _cut(pool, min(len(pool) if seen else (len(pool) + 1) // 3, most["search"]))
        if not search:
            search, verdict = _cut(verdict, (len(verdict) + 1) // 2)
    splits = Splits(
        (seen or pool).first(most["calibration"]),
        search.first(most["search"]),
        _cut(verdict, most["verdict"])[1],
    )
    _warn_if_few(splits, bool(data or evaluation), bool(profiled), context)
    return splits


def _distinct(samples: Samples, without: Collection[str]) -> Samples:
    first = {digest: index for index, digest in reversed(list(enumerate(samples.digests)))}
    return samples.take(first[digest] for digest in sorted(first) if digest not in without)


def _cut(samples: Samples, from_the_back: int) -> tuple[Samples, Samples]:
    at = max(len(samples) - from_the_back, 0)
    return samples.take(range(at)), samples.take(range(at, len(samples)))


def _warn_if_few(splits: Splits, given: bool, profiled: bool, context: Context) -> None:
    if given and not splits.verdict:
        why = (
            "The profile has seen every sample" if profiled else "There is only one distinct sample"
        )
        context.warn(
            "no_unseen_samples",
            f"{why}, so none is left to verify the model on. Give more, or an evaluation set.",
        )
    elif 0 < len(splits.calibration) < _FEW_TO_CALIBRATE or 0 < len(splits.verdict) < _FEW_TO_JUDGE:
        context.warn(
            "few_samples",
            f"Very few distinct samples: {len(splits.calibration)} to calibrate and "
            f"{len(splits.verdict)} for the verdict. A hundred or more give a better model and a "
            "verdict that can be relied on.",
        )
