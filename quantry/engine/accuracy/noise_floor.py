"""The float model's own noise: how far it is from itself after a change by a rounding error."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime as ort

from quantry.engine.accuracy.findings import JudgeFindings
from quantry.engine.accuracy.goldens import RunOutputs
from quantry.engine.accuracy.implied_limits import wanted_db
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import BrokenOutput, pair_up
from quantry.engine.accuracy.power_sums import NOISE, SIGNAL, power_sums
from quantry.engine.accuracy.reference import Reference
from quantry.engine.data.samples import Samples
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Array, Feed
from quantry.engine.tensors.perturbation import perturbed
from quantry.engine.tensors.sqnr import sqnr_db
from quantry.errors import RuntimeRefusal
from quantry.schemas.measurements import OutputMetrics

# These are judgements. Stable and unstable models lie about 100 dB apart, so a few runs tell them
# apart. A floor within 6 dB of the budget takes up a quarter or more of the noise that it allows.
_RUNS = 3
_NEAR_DB = 6.0
_UNSTABLE_DB, _STABLE_DB = 40.0, 80.0


def floors_by_inputs(
    session: DeviceSession, samples: Samples, reference: Reference
) -> dict[str, float]:
    """Measures each float output after the least change to the inputs, where they are floats."""
    feeds = {index: perturbed(samples[index].feed) for index in range(min(_RUNS, len(samples)))}
    return _floors(session, {index: feed for index, feed in feeds.items() if feed}, reference)


def floors_by_rounding(path: Path, samples: Samples, reference: Reference) -> dict[str, float]:
    """Measures each float output with the runtime's optimisations off, which rounds otherwise."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = CpuSession(path, options=options)
    except RuntimeRefusal:
        return {}
    feeds = {index: samples[index].feed for index in range(min(_RUNS, len(samples)))}
    return _floors(session, feeds, reference)


def warn_of_instability(
    spec: OutputSpec, metrics: OutputMetrics, floor_db: float, findings: JudgeFindings
) -> None:
    """Says so if the budget is beyond the floor, or near it."""
    if floor_db < min(wanted_db(spec) + _NEAR_DB, _STABLE_DB if metrics.missed else _UNSTABLE_DB):
        said = (
            f"The float model is unstable: a rounding error leaves its output {spec.name!r} at "
            f"{floor_db:.1f} dB against itself."
        )
        findings.caveats.insert(0, said)
        findings.warn(
            "unstable_float_model",
            f"{said} No quantized model can be expected to come nearer. Judge the model by an "
            "earlier output, or by a measure of its task.",
        )


def _floors(
    session: DeviceSession, feeds: Mapping[int, Feed], reference: Reference
) -> dict[str, float]:
    specs = [spec for spec in reference.specs if spec.numeric]
    names = [spec.name for spec in specs]
    totals: dict[str, Array] = defaultdict(lambda: np.zeros(2))
    for index, feed in feeds.items() if specs else ():
        try:
            outputs = RunOutputs.of(dict(zip(names, session.run(feed, names), strict=True)))
        except RuntimeRefusal:
            continue
        golden = reference.goldens[index]
        for spec in specs:
            try:
                for pair in pair_up(spec, golden, outputs):
                    totals[spec.name] += power_sums(pair, None).parts[0, [SIGNAL, NOISE]]
            except BrokenOutput:
                continue  # such a run has no figure, and the other runs may
    return {name: sqnr_db(*total) for name, total in totals.items() if total[0]}
