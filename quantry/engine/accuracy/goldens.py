"""The float model's outputs: kept on disk or, if they are huge, computed whenever they are read."""

import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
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

# Outputs past both sizes, as a language model's logits are, are not stored. These are judgements.
_HUGE_RUN_BYTES, _MOST_STORED_BYTES = 16 << 20, 1 << 30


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
        compute = partial(_golden, session, samples, specs)
        first = compute(0) if samples else None
        size = sum(array.nbytes for array in first.outputs.arrays.values()) if first else 0
        is_huge = size > _HUGE_RUN_BYTES and size * len(samples) > _MOST_STORED_BYTES
        self._compute = compute if is_huge else None

        def survey(index: int) -> tuple[tuple[int, ...], list[str]]:
            golden = first if first and not index else compute(index)
            if not is_huge:
                with (self._folder / str(index)).open("wb") as file:
                    pickle.dump(golden, file, protocol=5)
            return golden.rows, [name for name, real in golden.keep.items() if _has_holes(real)]

        found = list(ordered_map(survey, range(self._runs)))
        self.sample_count = sum(len(rows) - rows.count(REPEATED) for rows, _ in found)
        """How many rows count, in all runs together."""
        self.masked_with_holes = {name for _, names in found for name in names}
        """The outputs whose mask leaves out positions between real ones, as padding never does."""

    def __len__(self) -> int:
        return self._runs

    def __iter__(self) -> Iterator[Golden]:
        return ordered_map(self.__getitem__, range(self._runs), None if self._compute else 1)

    def __getitem__(self, index: int) -> Golden:
        if self._compute:
            return self._compute(index)
        # Only this class writes these files: no upload is ever unpickled.
        with (self._folder / str(index)).open("rb") as file:
            golden: Golden = pickle.load(file)
        return golden


def _golden(
    session: DeviceSession, samples: Samples, specs: Sequence[OutputSpec], index: int
) -> Golden:
    sample, keep = samples[index], {}
    outputs = RunOutputs.of(run_raw(session, sample, needed_outputs(specs)))
    for one in specs:
        shape = outputs.arrays[one.name].shape
        real = align(sample.feed, one.mask, shape) if one.mask else None
        if real is not None and not np.all(real):
            keep[one.name] = real
    rows = sample.rows or (samples.positions[index],)
    return Golden(outputs, keep, sample.labels, rows, _power(sample.feed, len(rows)))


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
