"""The float model's outputs, computed once and kept on disk."""

import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from quantry.engine.accuracy.channels import NARROW
from quantry.engine.accuracy.float_model import run_raw
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.data.samples import REPEATED, Samples
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Array, Feed, bounded
from quantry.engine.tensors.masks import align
from quantry.engine.tensors.values import as_array, element_shapes, map_keys


@dataclass(frozen=True)
class RunOutputs:
    """What one run of a model gave, by output."""

    arrays: dict[str, Array]
    keys: dict[str, tuple[Any, ...]]
    """The keys of an output's maps. They are empty if it holds tensors."""
    elements: dict[str, tuple[tuple[int, ...], ...]]
    """The shapes of a sequence's tensors. They are empty if it is no such sequence."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "RunOutputs":
        """Takes the values as a runtime gives them."""
        return cls(
            {name: as_array(value) for name, value in values.items()},
            {name: map_keys(value) for name, value in values.items()},
            {name: element_shapes(value) for name, value in values.items()},
        )


@dataclass(frozen=True)
class Golden:
    """All that judging one run of the model needs, so that its inputs need not be read again."""

    outputs: RunOutputs
    keep: dict[str, Array]
    """For each output with padding in it, the positions that count."""
    labels: Array | None
    rows: tuple[int, ...]
    """For each row of the batch, its position in the user's data, or `REPEATED`."""
    input_power: Array
    """For each row of the batch, the mean square of its float inputs, or 0 if it has none."""


def needed_outputs(specs: Sequence[OutputSpec]) -> list[str]:
    """The names of the outputs that must be computed to judge these."""
    names = [spec.name for spec in specs]
    companions = [name for one in specs if one.detector for name in one.detector.companions]
    return list(dict.fromkeys(names + companions))


class GoldenOutputs:
    """The float model's outputs for a set of samples. Making one runs every sample."""

    def __init__(
        self, session: DeviceSession, samples: Samples, specs: Sequence[OutputSpec], scratch: Path
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="goldens-", dir=scratch))
        self._runs = len(samples)
        names = needed_outputs(specs)

        def compute(index: int) -> tuple[tuple[int, ...], list[str]]:
            sample = samples[index]
            outputs = RunOutputs.of(run_raw(session, sample, names))
            keep = {}
            for one in specs:
                shape = outputs.arrays[one.name].shape
                real = align(sample.feed, one.mask, shape) if one.mask else None
                if real is not None and not np.all(real):
                    keep[one.name] = real
            rows = sample.rows or (samples.positions[index],)
            golden = Golden(outputs, keep, sample.labels, rows, _power(sample.feed, len(rows)))
            with (self._folder / str(index)).open("wb") as file:
                pickle.dump(golden, file, protocol=5)
            return rows, [name for name, real in keep.items() if _has_holes(real)]

        found = list(ordered_map(compute, range(self._runs)))
        self.sample_count = sum(len(rows) - rows.count(REPEATED) for rows, _ in found)
        """How many rows count, in all runs together."""
        self.masked_with_holes = {name for _, names in found for name in names}
        """The outputs whose mask leaves out positions between real ones, as padding never does."""

    def __len__(self) -> int:
        return self._runs

    def __iter__(self) -> Iterator[Golden]:
        return map(self.__getitem__, range(self._runs))

    def __getitem__(self, index: int) -> Golden:
        # Only this class writes these files: no upload is ever unpickled.
        with (self._folder / str(index)).open("rb") as file:
            golden: Golden = pickle.load(file)
        return golden


def _power(feed: Feed, rows: int) -> Array:
    squares, count = np.zeros(rows), 0
    for values in feed.values():
        if values.dtype.kind == "f" and values.size and (rows == 1 or rows in values.shape):
            by_row = values if rows == 1 else np.moveaxis(values, values.shape.index(rows), 0)
            squares += np.square(bounded(by_row.astype(np.float64)).reshape(rows, -1)).sum(1)
            count += values.size // rows
    # Fewer values are often all small by chance, which says nothing about how loud a sample is.
    return squares / count if count >= NARROW else np.zeros(rows)


def _has_holes(keep: Array) -> bool:
    starts = np.diff(keep.reshape(len(keep), -1).astype(int), prepend=0) > 0
    return bool((starts.sum(1) > 1).any())
