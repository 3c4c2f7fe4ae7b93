"""A report's summary: what was gained, and whether the budget held."""

from collections.abc import Sequence

from quantry.engine.evaluation.verify import LEAST_OFFLOAD, Verified
from quantry.schemas.measurements import Latency, Size
from quantry.schemas.report import TargetCheck

NOTICEABLE = 1.05
"""A smaller ratio of sizes or of times would read as 1.0 at one decimal."""
_MOST_BLAMED = 3


def summarise(
    verified: Verified,
    size: Size,
    target: TargetCheck,
    comparable: bool,
    remarks: Sequence[str],
    blame: Sequence[str],
) -> str:
    """One sentence, followed by the remarks and by the layers to blame for a failed search."""
    gains = _gains(size, verified.first.latency)
    sentences = [f"{gains}, {_standing(verified, target, comparable)}", *remarks]
    if blame:
        blamed = ", ".join(blame[:_MOST_BLAMED])
        sentences.append(f"This is the closest model found. Most error comes from {blamed}.")
    return " ".join(filter(None, sentences))


def _gains(size: Size, latency: Latency | None) -> str:
    said = "No smaller"
    if size.ratio >= NOTICEABLE:
        said = f"{size.ratio:.1f} times smaller"
    elif size.ratio * NOTICEABLE <= 1:
        said = f"{1 / size.ratio:.1f} times larger"
    if latency is None:
        return said
    if latency.speedup >= NOTICEABLE:
        return f"{said} and {latency.speedup:.1f} times as fast"
    if latency.speedup * NOTICEABLE > 1:
        return f"{said} at float speed"
    return f"{said} and {1 / latency.speedup:.1f} times as slow"


def _standing(verified: Verified, target: TargetCheck, comparable: bool) -> str:
    first, faults = verified.first, verified.first.faults
    where = f" in a simulation of {target.name}" if target.simulated else ""
    if first.kernels.verdict == "failed":
        return f"but the device does not compute what the model says. {faults[0]}"
    if faults and not first.outputs:
        return f"but it was not verified on {first.device.name}. {faults[0]}"
    if first.offload and first.offload.share < LEAST_OFFLOAD:
        return f"but it mostly falls back. {faults[0]}"
    if not comparable:
        return "not comparable: the model has random operators."
    if faults:
        more = f" And {len(faults) - 1} more." if faults[1:] else ""
        return f"outside the budget{where}. {faults[0]}{more}"
    if not verified.judged:
        return "unverified: there were no unseen samples to compare it on."
    if first.verdict == "unverified":
        return "unverified: the budget applies to none of its outputs."
    return f"within budget{where}."
