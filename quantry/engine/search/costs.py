"""The time that a layer takes in each form: estimated from its size, or measured here."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.catalog.forms import BLOCK_FORMS, FLOAT_ONCE_LOADED, INTEGER_FORMS, STATIC_FORMS, Form
from quantry.catalog.targets import Target
from quantry.engine.calibration.workload import Workload
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.emit.probe_models import alone
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.planner import Planner
from quantry.engine.tensors.arrays import Feed

# Estimates are in float multiply-adds, and lie between what CPUs with and without VNNI measure.
_PRODUCT_RATES: dict[Form, float] = {
    **dict.fromkeys(INTEGER_FORMS, 0.4),
    "w2": 0.5,
    "w4": 0.55,
    "w8": 0.65,
    "fp16": 0.7,
    "int16": 0.8,
}
_PASS = 18.0
"""Over one element."""
_NODE = 60_000.0
_FUSED_SHARE = 0.45
_CONVERSIONS = frozenset(
    {"QuantizeLinear", "DequantizeLinear", "Transpose", "ReorderInput", "ReorderOutput"}
)
_TIMED_RUNS = 9
_RESOLUTION_MICROSECONDS = 5.0


@dataclass(frozen=True)
class Times:
    """Of one layer, in any unit that all layers share."""

    forms: Mapping[Form, float]
    enter: float = 0.0
    leave: float = 0.0
    """Converting from float and back, which a calibrated neighbour makes needless."""
    around: float = 0.0
    """What the operators between this layer and the next take, in any form."""
    resolution: float = 0.0
    """A difference that the measurement cannot be trusted for."""


def estimate_times(layer: Layer, work: Workload, target: Target) -> Times:
    inputs, outputs = work.inputs * _PASS, work.outputs * _PASS
    node = _NODE * work.runs
    dynamic = inputs + 2 * node
    token, outliers = 1.5 * inputs + 0.8 * outputs + 10 * node, 2.5 * outputs + 4 * node
    passes: dict[Form, float] = {
        "dynamic": dynamic,
        "dynamic-outliers": dynamic + outliers,
        "per-token": dynamic + token,
        "per-token-outliers": dynamic + token + outliers,
    }
    share = _FUSED_SHARE if target.fuses_elementwise else 1
    # Only a product has a kernel for blocks. Other layers' are unpacked at load.
    rates = {f: r for f, r in _PRODUCT_RATES.items() if f not in BLOCK_FORMS or layer.is_matmul}
    forms = {
        form: work.products * rates.get(form, 1) + passes.get(form, 0) * share + node
        for form in layer.forms
    }
    layouts = 3 if layer.window else 0
    return Times(forms, inputs * (0.5 + layouts), outputs * layouts, 3 * outputs)


def measure_times(
    planner: Planner,
    threads: int,
    scratch: Path,
    advance: Callable[[float], None],
) -> dict[Layer, Times]:
    """In microseconds. Layers of one shape are timed once, each form alone in a session."""
    work = planner.work
    timed: dict[Hashable, Times] = {}
    found: dict[Layer, Times] = {}
    for done, (layer, load) in enumerate(work.items()):
        advance(done / len(work))
        if load.shape is not None:
            shapes = tuple(weight.array.shape for weight in layer.weights)
            key = shapes, layer.window, load, tuple(planner.options[layer])
            if key not in timed:
                timed[key] = _measure(planner, layer, load, threads, scratch)
            found[layer] = timed[key]

    estimates = {layer: estimate_times(layer, load, planner.target) for layer, load in work.items()}
    measured = sum(times.forms["float"] for times in found.values())
    rate = measured / sum(estimates[layer].forms["float"] for layer in found) if found else 1
    for layer, estimate in estimates.items():
        times = found.get(layer) or Times({f: t * rate for f, t in estimate.forms.items()})
        found[layer] = replace(
            times, around=estimate.around * rate, resolution=_RESOLUTION_MICROSECONDS
        )
    return found


def _measure(planner: Planner, layer: Layer, load: Workload, threads: int, scratch: Path) -> Times:
    assert load.shape is not None and layer.input is not None
    feed = {layer.input: np.random.default_rng(0).random(load.shape, np.float32)}
    kernels: dict[Form, float] = {}
    conversions = 0.0
    for form in dict.fromkeys(("float", *planner.options[layer])):
        unpacked = form in FLOAT_ONCE_LOADED or (layer.window and form in BLOCK_FORMS)
        if unpacked and kernels:
            kernels[form] = kernels["float"]
            continue
        plan = planner.plan({layer: form}, sketch=True)
        model = alone(planner.model, plan, layer, {layer.input: ir.Shape(load.shape)})
        by_operator = _profiled(model, feed, threads, scratch)
        converting = sum(by_operator[op] for op in _CONVERSIONS if op in by_operator)
        if not layer.window and form not in STATIC_FORMS:
            converting = 0
        kernels[form] = (sum(by_operator.values()) - converting) * load.runs
        conversions += converting * load.runs
    entering = load.inputs / (load.inputs + load.outputs) if layer.window else 1
    return Times(kernels, conversions * entering, conversions * (1 - entering))


def _profiled(model: ir.Model, feed: Feed, threads: int, scratch: Path) -> dict[str, float]:
    """The quickest run of each node, added up by operator."""
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(Path(mkdtemp(dir=scratch), "timing"))
    session = CpuSession.of(model, scratch, options, threads)
    for _ in range(_TIMED_RUNS):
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
