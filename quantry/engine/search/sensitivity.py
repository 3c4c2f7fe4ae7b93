"""How much of a layer's noise reaches the model's outputs.

One session holds every layer both ways, and an input picks the one that is quantized. So a layer
costs a few runs of the model rather than a model of its own, and the error is the real one.
"""

from collections.abc import Callable

import numpy as np

from quantry.engine.accuracy.judge import Judge
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.emit.probe_models import switchable
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.planner import Mix, Planner
from quantry.engine.tensors.arrays import Array

# Float multiply-adds, or their worth in time, to spend on all the runs together.
_EFFORT = 3e11
_MOST_SAMPLES = 16
_FEWEST_RUNS = 96


def samples_wanted(layers: int, products: float) -> int:
    affordable = _EFFORT / (max(layers, 1) * max(products, 1))
    return int(np.clip(max(affordable, -(-_FEWEST_RUNS // max(layers, 1))), 1, _MOST_SAMPLES))


def measure_sensitivities(
    planner: Planner,
    probe: Mix,
    judge: Judge,
    samples: Samples,
    context: Context,
    advance: Callable[[float], None],
) -> dict[Layer, float]:
    """The outputs' noise over their signal, per unit of a layer's predicted noise."""
    plan = planner.plan(probe, lambda share: advance(share / 3))
    model, switch = switchable(planner.model, plan)
    session = context.open(model)

    def noise(run: tuple[int, int]) -> Array:
        layer, index = run
        feed = samples[index].feed | {switch: np.array(layer, np.int64)}
        return judge.noise(index, session.run(feed))

    runs = [(layer, index) for layer in range(-1, len(probe)) for index in range(len(samples))]
    totals = np.zeros(len(probe) + 1)
    for done, ((layer, _), parts) in enumerate(zip(runs, ordered_map(noise, runs), strict=True), 1):
        totals[layer] += parts.sum() / len(samples)
        advance((1 + 2 * done / len(runs)) / 3)

    # The last is with no layer quantized: a float16 model differs from itself in float32.
    own = np.maximum(totals[:-1] - totals[-1], 0)
    # A layer that these samples never reached is taken to be an ordinary one.
    own[own == 0] = np.median(own[own > 0]) if own.any() else 1e-12
    predicted = (max(planner.noise(layer, form), 1e-30) for layer, form in probe.items())
    return {layer: total / unit for layer, total, unit in zip(probe, own, predicted, strict=True)}
