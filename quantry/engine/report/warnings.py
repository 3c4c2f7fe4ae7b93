"""The warnings that follow from a finished job's measurements, layers and search."""

from collections.abc import Sequence

from quantry.catalog.forms import BINARY_FORMS, BLOCK_FORMS, INTEGER_FORMS
from quantry.engine.context import Context
from quantry.engine.evaluation.application import Application
from quantry.engine.evaluation.verify import Verified
from quantry.engine.report.summary import NOTICEABLE
from quantry.engine.target_checks.saturation import saturating_layers
from quantry.schemas.kernels import Kernels
from quantry.schemas.report import Layer, Search, TargetCheck

_IN_INTEGERS = frozenset((*INTEGER_FORMS, *BINARY_FORMS, *BLOCK_FORMS))


def warn_of_result(job: Application, verified: Verified, target: TargetCheck) -> None:
    """Warn of what holds for a model whichever tool made it."""
    warn, latency = job.context.warn, verified.first.latency
    if not job.comparable:
        warn(
            "not_comparable",
            "The model has random operators, so two runs of even the float model differ and its "
            "accuracy cannot be compared. To verify it, give samples that set its noise to 0, if "
            "an input scales that, or export it with the noise as an input.",
        )
    if latency and latency.interval and latency.interval[1] * NOTICEABLE < 1:
        warn("slower_than_float", "The model runs slower than the float one on this device.")
    if target.simulated:
        warn(
            "simulated",
            f"The model was not run on target {target.name}. Its accuracy was simulated on "
            f"device {verified.first.device.name}, and it has no latency.",
        )
    parts = verified.saved if job.target.contrib else ()
    if layers := [name for part in parts for name in saturating_layers(part.model)]:
        warn(
            "can_saturate",
            f"The weights of {len(layers)} layers, such as {layers[0]!r}, can saturate on x86 CPUs "
            "without VNNI, and the model then gives wrong answers there. Target `cpu` is safe.",
        )
    if target.violations:
        warn(
            "target_rules",
            f"Target {target.name} has rules that the model breaks. {target.violations[0]}",
        )


def warn_of_kernels(kernels: Kernels, context: Context) -> None:
    """Warn of layers that gained no speed from being quantized."""
    if late := kernels.not_integer:
        context.warn(
            "float_kernels",
            f"{len(late)} quantized layers, such as {late[0]!r}, run a float kernel in ONNX "
            "Runtime, and so gain no speed. `kernels.not_integer` lists them.",
        )


def warn_of_search(
    search: Search, layers: Sequence[Layer], for_speed: bool, context: Context
) -> None:
    """Warn of a search that was cut short, or that looked for speed and found none."""
    if search.timed_out:
        context.warn("time_limit", "The search stopped at its time limit, with the best so far.")
    if for_speed and _IN_INTEGERS.isdisjoint(row.form for row in layers):
        context.warn(
            "no_integer_gain",
            f"{_why_no_integers(search)} Its weights are stored small instead, and it computes in "
            "float.",
        )


def _why_no_integers(search: Search) -> str:
    chosen = next(one for one in search.candidates if one.chosen)
    for one in search.candidates:
        faster = (one.speedup or 0) > (chosen.speedup or 1)
        if one.within_budget and faster and _IN_INTEGERS.intersection(one.forms):
            return (
                f"In integers ({one.name}) the model met the budget, but too narrowly for so few "
                "samples, or was not clearly faster. More samples narrow the margin."
            )
    return "Within this budget, integer arithmetic makes this model no faster on this device."
