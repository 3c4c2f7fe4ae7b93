"""Saving chosen tensors, in float and quantized, for a few samples."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.smoothquant import Smoothing
from quantry.engine.calibration.taps import Taps, visible_values
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.emit.emit import Emitted
from quantry.engine.graph.name_patterns import matching
from quantry.engine.plan.rescalings import RescaledModel
from quantry.engine.tensors.arrays import Array

# A dump is for looking at, and its tensors are large.
_SAMPLES = 4


def dumped_tensors(model: ir.Model, patterns: Sequence[str]) -> list[str]:
    """The tensors that the patterns match. A node's name stands for the tensors that it makes."""
    tensors: dict[str, list[str]] = {}
    for value in visible_values(model.graph):
        node = value.producer()
        for name in {value.name, node.name if node else value.name}:
            tensors.setdefault(str(name), []).append(str(value.name))
    names = (name for pattern in patterns for name in matching(pattern, tensors, "tensor"))
    return list(dict.fromkeys(tensor for name in names for tensor in tensors[name]))


def dump_tensors(
    names: Sequence[str],
    rescaled: RescaledModel,
    emitted: Emitted,
    samples: Samples,
    path: Path,
    context: Context,
) -> None:
    """Write an .npz with keys `float/SAMPLE/NAME` and `quantized/SAMPLE/NAME`, unrescaled."""
    missing = set(names).difference(str(v.name) for v in visible_values(emitted.model.graph))
    if missing:
        context.warn(
            "tensors_not_dumped",
            f"The quantized model has no float32 tensor {', '.join(sorted(missing)[:5])}"
            f"{' and others' * (len(missing) > 5)}, so only the float values are dumped.",
        )
    with zipfile.ZipFile(path, "w") as archive:
        for side, model in (("float", rescaled.model), ("quantized", emitted.model)):
            taps = Taps(model, names, context)
            for index, sample in enumerate(samples.first(_SAMPLES)):
                for name, arrays in taps.run(sample.feed).items():
                    folded = emitted.altered.get(name) if side == "quantized" else None
                    for turn, array in enumerate(arrays):
                        key = f"{side}/{index}/{name}" + (f"/{turn}" if len(arrays) > 1 else "")
                        with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                            np.save(
                                member, _restored(array, folded) / rescaled.factors.get(name, 1)
                            )


def _restored(array: Array, folded: Smoothing | None) -> Array:
    if folded and folded.factors is not None:
        array = array / folded.factors
    return array + folded.shift if folded and folded.shift is not None else array
