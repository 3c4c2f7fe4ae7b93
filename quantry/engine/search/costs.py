"""The time that a layer takes in each form: estimated from its size, or measured here."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.catalog.forms import BLOCK_FORMS, FLOAT_ONCE_LOADED, FORMS, STATIC_FORMS, Form
from quantry.engine.calibration.workload import Workload
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.emit.probe_models import alone
from quantry.engine.forms.overheads import NODE_TIME, PASS_TIME
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.plan import Selection
from quantry.engine.plan.planner import Planner
from quantry.engine.tensors.arrays import Array, Feed

_CONVERSIONS = frozenset(
    {"QuantizeLinear", "DequantizeLinear", "Transpose", "ReorderInput", "ReorderOutput"}
)
# Judgements: the quickest of so many runs counts, and the profiler counts whole microseconds.
_TIMED_RUNS = 9
_RESOLUTION_MICROSECONDS = 5.0
# Judgements: up to so many rows, memory limits a matmul, and no core's cache holds more bytes.
_FEW_ROWS, _LARGEST_CACHE = 8, 128 << 20


@dataclass(frozen=True)
class LayerTimes:
    """One layer's time in each form, in any unit that all layers share."""

    forms: Mapping[Form, float]
    enter: float = 0.0
    leave: float = 0.0
    """The time of converting from float and back, which a calibrated neighbour saves."""
    around: float = 0.0
    """What the operators between this layer and the next take, in any form."""
    resolution: float = 0.0
    """A difference that the measurement cannot be trusted for."""


def estimate_times(planner: Planner) -> dict[Layer, LayerTimes]:
    """Estimate each layer's times from its size, in float32 multiply-adds."""
    return {layer: _estimate(planner, layer, load) for layer, load in planner.work.items()}


def _estimate(planner: Planner, layer: Layer, work: Workload) -> LayerTimes:
    inputs, outputs, problem = (
        work.inputs * PASS_TIME,
        work.outputs * PASS_TIME,
        planner.problem(layer),
    )
    forms = {f: HANDLERS[f].time(problem, work) + NODE_TIME * work.runs for f in layer.forms}
    # Rough counts of passes: an integer Conv also changes the layout of its images.
    layouts = 3 if layer.window else 0
    return LayerTimes(forms, inputs * (0.5 + layouts), outputs * layouts, 3 * outputs)


def measure_times(
    planner: Planner,
    threads: int,
    scratch: Path,
    advance: Callable[[float], None],
    out_of_time: Callable[[], bool] = lambda: False,
) -> dict[Layer, LayerTimes]:
    """Time each layer's options in microseconds, alone in a session and once for each shape."""
    work = planner.work
    timed: dict[Hashable, LayerTimes] = {}
    found: dict[Layer, LayerTimes] = {}
    for done, (layer, load) in enumerate(work.items()):
        advance(done / len(work))
        if out_of_time():  # the rest are estimated
            break
        # ONNX Runtime does not have the kernels that a packed layer will run on.
        if load.shape is not None and planner.problem(layer).packed is None:
            shapes = tuple(weight.stored.shape for weight in layer.weights)
            key = shapes, layer.window, load, tuple(planner.options[layer])
            if key not in timed:
                loads = (one for one in (load, *load.rarer) if one.shape)
                timed[key] = _total(
                    [_measure(planner, layer, one, threads, scratch) for one in loads]
                )
            found[layer] = timed[key]

    estimates = estimate_times(planner)
    measured = sum(times.forms["float"] for times in found.values())
    rate = measured / sum(estimates[layer].forms["float"] for layer in found) if found else 1
    for layer, estimate in estimates.items():
        times = found.get(layer) or LayerTimes({f: t * rate for f, t in estimate.forms.items()})
        found[layer] = replace(
            times, around=estimate.around * rate, resolution=_RESOLUTION_MICROSECONDS
        )
    return found


def _total(parts: Sequence[LayerTimes]) -> LayerTimes:
    forms = {form: sum(one.forms[form] for one in parts) for form in parts[0].forms}
    return LayerTimes(forms, sum(one.enter for one in parts), sum(one.leave for one in parts))


def _other_weights(planner: Planner, layer: Layer, load: Workload) -> Array:
    """As many bytes as the other layers have weights, where reading them is most of the work."""
    rows = load.multiply_adds / load.runs / layer.size
    others = sum(one.size for one in planner.work) - layer.size if rows <= _FEW_ROWS else 0
    return np.ones(min(others, _LARGEST_CACHE) // 8)


def _measure(
    planner: Planner, layer: Layer, load: Workload, threads: int, scratch: Path
) -> LayerTimes:
    assert load.shape is not None and layer.input is not None
    feed = {layer.input: np.random.default_rng(0).random(load.shape, np.float32)}
    kernels: dict[Form, float] = {}
    conversions, others = 0.0, _other_weights(planner, layer, load)
    for form in dict.fromkeys(("float", *planner.options[layer])):
        unpacked = form in FLOAT_ONCE_LOADED or (layer.window and form in BLOCK_FORMS)
        if unpacked and kernels:
            kernels[form] = kernels["float"]
            continue
        if FORMS[form].widened_to:
            continue
        plan = planner.plan(Selection({layer: form}), sketch=True)
        model = alone(planner.rescaled.model, plan, layer, {layer.input: ir.Shape(load.shape)})
        by_operator = _profiled(model, feed, threads, scratch, others)
        converting = sum(by_operator[op] for op in _CONVERSIONS if op in by_operator)
        if not layer.window and form not in STATIC_FORMS:
            converting = 0
        kernels[form] = (sum(by_operator.values()) - converting) * load.runs
        conversions += converting * load.runs
    for form in set(planner.options[layer]).difference(kernels):
        kernels[form] = kernels.get(str(FORMS[form].widened_to), kernels["float"])
    entering = load.inputs / (load.inputs + load.outputs) if layer.window else 1
    return LayerTimes(kernels, conversions * entering, conversions * (1 - entering))


def _profiled(
    model: ir.Model, feed: Feed, threads: int, scratch: Path, others: Array
) -> dict[str, float]:
    """The quickest run of each node, added up by operator.

    `others` is read between the runs, which empties the CPU's cache as the whole model would.
    """
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(Path(mkdtemp(dir=scratch), "timing"))
    session = CpuSession.of(model, scratch, options, threads)
    for _ in range(_TIMED_RUNS):
        others.max(initial=0)
        session.run(feed)
    quickest: dict[tuple[str, str], float] = defaultdict(lambda: np.inf)
    for event in json.loads(Path(session.runtime.end_profiling()).read_bytes()):
        if event["name"].endswith("_kernel_time"):
            key = event["args"]["op_name"], event["name"]
            quickest[key] = min(quickest[key], event["dur"] + 0.5)
    totals: dict[str, float] = defaultdict(float)
    for (operator, _), taken in quickest.items():
        totals[operator] += taken
    return totals
