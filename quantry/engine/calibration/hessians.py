"""The second pass over the samples: each layer's Hessian, which is its inputs' covariance.

These matrices are too large for a profile, so they are gathered when a recipe needs them, for as
many layers at a time as memory allows, and wait on disk until a layer is solved.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx_ir as ir

from quantry.engine.calibration.observe import watch
from quantry.engine.calibration.patches import draw_rows, mask_of
from quantry.engine.calibration.silent_channels import assumed_variance, excited, widened
from quantry.engine.calibration.statistics import ChannelStatistics, TensorObserver
from quantry.engine.calibration.taps import Taps
from quantry.engine.compute.algebra import Algebra
from quantry.engine.compute.memory import spare_memory
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.sharing import families
from quantry.engine.tensors.arrays import Array, bounded

# These are judgements that trade time and memory against the Hessian's accuracy, and tests/fidelity
# guards what they give. Wider inputs are cut into blocks that are taken to be independent.
_WIDEST_BLOCK = 1536
_FEWEST_ROWS = 4096
_ROWS_A_CHANNEL = 4
_HELD_OUT_ROWS = 512
_HELD_OUT_BYTES = 3 << 20
_SAMPLES_WITH_EXTREMES = 64
_BATCH_ROWS = 768


@dataclass(frozen=True)
class StoredArray:
    """An array on disk. Not .npy: before Python 3.11.8, threads may fail to parse its header."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]

    @classmethod
    def write(cls, array: Array, path: Path) -> "StoredArray":
        """Put the array in this file."""
        np.ascontiguousarray(array).tofile(path)
        return cls(path, array.shape, array.dtype)

    def read(self) -> Array:
        """Load a fresh copy of the array."""
        return np.fromfile(self.path, self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class InputStatistics:
    """What calibration showed of a layer's input rows, which hold its channels tap by tap."""

    mean: Array
    variance: Array
    lows: Array
    highs: Array
    """Each channel's extremes in some samples: a row a sample. Padding counts here."""
    count: int = 0
    held_out: Array | None = None
    """Rows that are not in the Hessian, on which a step can be shown to help."""
    stored: StoredArray | None = None
    algebra: Algebra = field(default_factory=Algebra)

    def hessian(self) -> Array | None:
        """The centred Hessian, as a matrix for each block of channels, if samples gave one."""
        return None if self.stored is None else self.stored.read()

    @classmethod
    def of_profile(cls, channels: ChannelStatistics, taps: int) -> "InputStatistics":
        """The little that a profile tells, for a job that has no samples."""
        assumed = assumed_variance(channels.means, channels.deviations**2)
        ((lows, highs),) = widened(np.array([[channels.lows, channels.highs]]), assumed)
        variance = np.tile(channels.deviations**2 + assumed, taps)
        return cls(np.tile(channels.means, taps), variance, lows[None], highs[None])


def block_count(layer: Layer) -> int:
    """How many independent blocks the layer's Hessian has."""
    if layer.groups > 1:
        return layer.groups
    fewest = math.ceil(layer.channels * layer.taps / _WIDEST_BLOCK)
    # An even width keeps together the neighbours whose products an x86 kernel adds.
    fitting = (n for n in range(fewest, 4 * fewest) if layer.channels % (2 * n) == 0)
    return 1 if fewest == 1 else next(fitting, 1)


def in_blocks(rows: Array, taps: int, blocks: int) -> Array:
    """Reshape [rows, taps * channels] as [blocks, rows, taps * the channels of a block]."""
    split = rows.reshape(len(rows), taps, blocks, rows.shape[1] // (taps * blocks))
    return split.transpose(2, 0, 1, 3).reshape(blocks, len(rows), rows.shape[1] // blocks)


@dataclass(frozen=True)
class Moments:
    """What was seen of a layer's input rows. See `InputStatistics`."""

    hessian: Array
    mean: Array
    count: int
    extremes: Array
    held_out: Array | None

    def statistics(self, layer: Layer, path: Path, algebra: Algebra) -> InputStatistics | None:
        """Allow for silent channels, and store the Hessian at `path`. None if it overflowed."""
        hessian, extremes, held_out = self.hessian, self.extremes, self.held_out
        diagonals = np.diagonal(hessian, axis1=1, axis2=2)
        if not np.isfinite(diagonals).all():
            return None
        by_tap = diagonals.reshape(len(hessian), layer.taps, -1).transpose(1, 0, 2)
        variance = np.maximum(by_tap.reshape(-1), 0)
        assumed = assumed_variance(self.mean, variance)
        if assumed.any():
            along = np.arange(hessian.shape[1])
            hessian[:, along, along] += in_blocks(assumed[None], layer.taps, len(hessian))[:, 0]
            extremes = widened(extremes, assumed[: layer.channels])
            held_out = None if held_out is None else excited(held_out, assumed)
        return InputStatistics(
            mean=self.mean,
            variance=variance + assumed,
            lows=extremes[:, 0],
            highs=extremes[:, 1],
            count=self.count,
            held_out=held_out,
            stored=StoredArray.write(hessian, path),
            algebra=algebra,
        )


class _Gatherer:
    """One family's running sums. Rows wait until there are enough for an efficient matmul."""

    def __init__(self, family: Sequence[Layer], samples: int, algebra: Algebra) -> None:
        layer, samples = family[0], samples * len(family)
        self.family, self.layer, self._algebra = family, layer, algebra
        self._blocks = block_count(layer)
        width = layer.taps * layer.channels
        wanted = max(_FEWEST_ROWS, _ROWS_A_CHANNEL * width // self._blocks)
        self._held_a_sample = math.ceil(min(_HELD_OUT_ROWS, _HELD_OUT_BYTES / 4 / width) / samples)
        self.rows_a_sample = math.ceil(wanted / samples) + self._held_a_sample
        self._waiting: list[Array] = []
        self._held: list[Array] = []
        self._extremes: list[Array] = []
        self._seen = self._count = 0
        self._origin = np.zeros(width, np.float32)
        self._sum = np.zeros(width)
        self._outer_sums: Array | None = None

    @staticmethod
    def bytes_needed(layer: Layer) -> int:
        width = layer.taps * layer.channels
        return 4 * width * (width // block_count(layer) + _BATCH_ROWS)

    def add(self, rows: Array, extremes: Array | None) -> None:
        # At most one row in eight is held out, however few each sample has.
        self._seen += len(rows)
        held = min(self._held_a_sample, self._seen // 8 - (self._seen - len(rows)) // 8)
        if held and len(self._held) < _HELD_OUT_ROWS:
            self._held.append(rows[:held].copy())
            rows = rows[held:]
        self._waiting.append(rows)
        if extremes is not None and len(self._extremes) < _SAMPLES_WITH_EXTREMES:
            self._extremes.append(extremes)

    @property
    def is_due(self) -> bool:
        return self._seen - self._count - sum(map(len, self._held)) >= _BATCH_ROWS

    @np.errstate(over="ignore", invalid="ignore")  # what overflows is dropped at the finish
    def absorb(self) -> None:
        if not sum(map(len, self._waiting)):
            return
        rows, self._waiting = np.concatenate(self._waiting), []
        if self._outer_sums is None:
            self._origin = rows.mean(0)  # near the mean, so that float32 keeps the variance
        rows -= self._origin
        self._sum += rows.sum(0)
        self._count += len(rows)
        blocks = self._algebra.xp.asarray(in_blocks(rows, self.layer.taps, self._blocks))
        outer_sums = blocks.transpose(0, 2, 1) @ blocks
        if self._outer_sums is None:
            self._outer_sums = outer_sums
        else:
            self._outer_sums += outer_sums

    @np.errstate(over="ignore", invalid="ignore")
    def finish(self, path: Path) -> InputStatistics | None:
        self.absorb()
        if self._outer_sums is None:
            return None
        hessian, self._outer_sums = self._algebra.fetch(self._outer_sums), None
        offset = (self._sum / self._count).astype(np.float32)
        offsets = in_blocks(offset[None], self.layer.taps, self._blocks)
        hessian /= self._count
        hessian -= offsets.transpose(0, 2, 1) * offsets
        extremes = np.array(self._extremes).reshape(-1, 2, self.layer.channels)
        held_out = np.concatenate(self._held) if self._held else None
        moments = Moments(hessian, self._origin + offset, self._count, extremes, held_out)
        return moments.statistics(self.layer, path, self._algebra)


def gather_input_statistics(
    model: ir.Model,
    layers: Sequence[Layer],
    samples: Samples,
    observers: Mapping[str, TensorObserver],
    context: Context,
    advance: Callable[[float], None],
) -> dict[Layer, InputStatistics]:
    """Gather the statistics of each layer that ran. `observers` are fed too, to save a pass."""
    folder = Path(mkdtemp(dir=context.scratch))
    rounds = list(_fitting_memory(families(layer for layer in layers if layer.input)))
    found: dict[Layer, InputStatistics] = {}
    for turn, some in enumerate(rounds):
        gatherers = [_Gatherer(family, len(samples), context.algebra) for family in some]
        for done in _stream(model, gatherers, samples, {} if turn else observers, context):
            advance((turn + done / len(samples)) / len(rounds))
        paths = {one: folder / f"{turn}-{index}" for index, one in enumerate(gatherers)}
        results = ordered_map(lambda pair: pair[0].finish(pair[1]), paths.items())
        for family, result in zip(some, results, strict=True):
            found |= dict.fromkeys(family, result) if result else {}
    return found


def _fitting_memory(every: Sequence[list[Layer]]) -> Iterator[list[list[Layer]]]:
    allowed = spare_memory() // 4
    some: list[list[Layer]] = []
    needed = 0
    for family in every:
        if some and needed + _Gatherer.bytes_needed(family[0]) > allowed:
            yield some
            some, needed = [], 0
        some.append(family)
        needed += _Gatherer.bytes_needed(family[0])
    if some:
        yield some


def _stream(
    model: ir.Model,
    gatherers: Sequence[_Gatherer],
    samples: Samples,
    observers: Mapping[str, TensorObserver],
    context: Context,
) -> Iterator[int]:
    uses = [(one, layer) for one in gatherers for layer in one.family]
    taps = Taps(model, {*observers, *(str(layer.input) for _, layer in uses)}, context)

    def draw(index: int) -> list[tuple[_Gatherer, Array, Array | None]]:
        feed = samples[index].feed
        seen, mask = taps.run(feed), mask_of(feed)
        watch(observers, seen, mask)
        drawn = []
        for one, layer in uses:
            arrays = [array for array in seen.get(str(layer.input), ()) if array.size]
            random = np.random.default_rng(index)
            for array in arrays:
                most = math.ceil(one.rows_a_sample / len(arrays))
                rows = _usable(draw_rows(layer, array, mask, most, random))
                drawn.append((one, rows, None if layer.window else _extremes(array)))
        return drawn

    threads = taps.threads(samples[0].feed)
    for done, drawn in enumerate(ordered_map(draw, range(len(samples)), threads), 1):
        for one, rows, extremes in drawn:
            one.add(rows, extremes)
        list(ordered_map(_Gatherer.absorb, [one for one in gatherers if one.is_due]))
        yield done


def _extremes(array: Array) -> Array:
    rows = array.reshape(-1, array.shape[-1])
    return bounded(np.array([rows.min(0), rows.max(0)]))


def _usable(rows: Array) -> Array:
    return rows if np.isfinite(rows).all() else bounded(rows)
