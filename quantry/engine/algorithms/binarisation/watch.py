"""One pass over the samples, for what packing needs to know of each layer's input."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.binarisation.quantizers import Quantizer
from quantry.engine.calibration.patches import draw_rows
from quantry.engine.calibration.taps import Taps
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array, bounded

# Judgements: two numbers are fitted for each filter, for which these rows are plenty, and all the
# rows together stay within 512 MB.
_MOST_SAMPLES = 256
_ROWS = 2048
_VALUES_IN_ALL = 2**27


@dataclass
class Seen:
    """What the samples showed of the inputs of the layers that may be packed."""

    rows: dict[Layer, Array] = field(default_factory=dict)
    """Some of what the weights multiply, with NaN for padding."""
    zeros: Counter[Layer] = field(default_factory=Counter)
    """The inputs that a Sign left at exactly 0."""


def watch(
    model: ir.Model,
    to_fit: Sequence[Layer],
    after_signs: Mapping[Layer, Quantizer],
    samples: Samples,
    context: Context,
) -> Seen:
    """Draw rows for the layers `to_fit`, and count the zeros that follow each trained Sign."""
    seen, samples = Seen(), samples.first(_MOST_SAMPLES)
    if not samples or not (to_fit or after_signs):
        return seen
    taps = Taps(model, {str(layer.input) for layer in (*to_fit, *after_signs)}, context)
    width = sum(layer.weights[0].shape[0] for layer in to_fit)
    most = -(-min(_ROWS, _VALUES_IN_ALL // (width + 1)) // len(samples))
    drawn = defaultdict(list)
    for index, sample in enumerate(samples):
        inputs = {name: arrays[0] for name, arrays in taps.run(sample.feed).items()}
        for layer, quantizer in after_signs.items():
            gap, middle = quantizer.unit * quantizer.levels.step, quantizer.levels.integers.mean()
            distance = np.abs(inputs[str(layer.input)] - quantizer.unit * middle)
            seen.zeros[layer] += int(np.count_nonzero(distance < gap / 4))
        for layer in to_fit:
            if (array := inputs[str(layer.input)]).size:
                drawn[layer].append(_rows(layer, array, most, index))
    seen.rows = {layer: np.concatenate(drawn.pop(layer)) for layer in list(drawn)}
    return seen


def _rows(layer: Layer, array: Array, most: int, seed: int) -> Array:
    rows, inside = (
        draw_rows(layer, values, None, most, np.random.default_rng(seed))
        for values in (bounded(array), np.ones_like(array))
    )
    return np.where(inside > 0, rows, np.float32(np.nan))
