"""A report in one sentence."""

from collections.abc import Sequence

from quantry.schemas.measurements import Latency, Size
from quantry.schemas.report import Report

NOTICEABLE = 1.05


def summarise(report: Report, faults: Sequence[str], comparable: bool) -> str:
    return f"{_gains(report.size, report.latency)}, {_standing(report, faults, comparable)}"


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


def _standing(report: Report, faults: Sequence[str], comparable: bool) -> str:
    where = f" in a simulation of {report.target.name}" if report.target.simulated else ""
    if report.kernels.verdict == "failed":
        return f"but the device does not compute what the model says. {faults[0]}"
    if not comparable:
        return "not comparable: the model has random operators."
    if faults:
        more = f" And {len(faults) - 1} more." if faults[1:] else ""
        return f"outside the budget{where}. {faults[0]}{more}"
    if not report.samples.verdict:
        return "unverified: there were no unseen samples to compare it on."
    if not any(output.budget for output in report.outputs):
        return "unverified: the budget applies to none of its outputs."
    return f"within budget{where}."
