"""The second pass over the samples: each layer's Hessian, which is its inputs' covariance.

These matrices are too large for a profile, so they are gathered when a recipe needs them, for as
many layers at a time as memory allows, and wait on disk until a layer is solved.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantry.engine.calibration.observe import Profile, finished, watch
from quantry.engine.calibration.patches import draw_rows
from quantry.engine.calibration.silent_channels import assumed_variance, excited, widened
from quantry.engine.calibration.statistics import ChannelStatistics, TensorObserver
from quantry.engine.calibration.sweep import Sweep, View
from quantry.engine.calibration.taps import Seen
from quantry.engine.compute.algebra import Algebra
from quantry.engine.compute.checkpoints import plain_data
from quantry.engine.compute.memory import spare_memory
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.compute.spill import spilled
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.sharing import families
from quantry.engine.tensors.arrays import Array, bounded

# These are judgements that trade time and memory against the Hessian's accuracy, and tests/fidelity
# guards what they give. Wider inputs are cut into blocks that are taken to be independent.
WIDEST_BLOCK = 1536
_FEWEST_ROWS = 4096
_ROWS_A_CHANNEL = 4
_HELD_OUT_ROWS = 512
_HELD_OUT_BYTES = 3 << 20
_SAMPLES_WITH_EXTREMES = 64
_BATCH_ROWS = 768
_MOST_SUMS_BYTES = 512 << 20


@plain_data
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
    stored: Array | None = None

    def hessian(self) -> Array | None:
        """The centred Hessian, as a matrix for each block of channels, if samples gave one."""
        return None if self.stored is None else self.stored.copy()

    @classmethod
    def of_profile(cls, channels: ChannelStatistics, taps: int) -> "InputStatistics":
        """The little that a profile tells, for a job that has no samples."""
        assumed = assumed_variance(channels.means, channels.deviations**2)
        ((lows, highs),) = widened(np.array([[channels.lows, channels.highs]]), assumed)
        variance = np.tile(channels.deviations**2 + assumed, taps)
        return cls(np.tile(channels.means, taps), variance, lows[None], highs[None])


def block_count(layer: Layer, widest: int = WIDEST_BLOCK) -> int:
    """How many independent blocks the layer's Hessian has."""
    if layer.groups > 1:
        return layer.groups
    fewest = math.ceil(layer.channels * layer.taps / widest)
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

    def statistics(self, layer: Layer) -> InputStatistics | None:
        """Allow for silent channels, and move the Hessian to disk. None if it overflowed."""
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
            stored=spilled(hessian),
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
    def finish(self) -> InputStatistics | None:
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
        return moments.statistics(self.layer)


def gather_input_statistics(
    sweep: Sweep, layers: Sequence[Layer], watched: Collection[str] = ()
) -> tuple[dict[Layer, InputStatistics], Profile]:
    """The statistics of each layer that ran and, to save a pass, the profiles of other tensors."""
    every = families(layer for layer in layers if layer.input)
    count, algebra = len(sweep.samples), sweep.context.algebra

    def study(view: View) -> tuple[dict[str, InputStatistics | None], Profile]:
        observers = {name: TensorObserver(None) for name in watched if name in view.names}
        shown = ([one for one in family if one.input in view.names] for family in every)
        rounds = list(_fitting_memory(list(filter(None, shown)), algebra)) or [[]]
        found: dict[str, InputStatistics | None] = {}
        for turn, some in enumerate(rounds):
            gatherers = [_Gatherer(family, count, algebra) for family in some]
            for done in _stream(view, gatherers, {} if turn else observers):
                view.advance((turn + done / count) / len(rounds))
            names = (family[0].name for family in some)
            found |= dict(zip(names, ordered_map(_Gatherer.finish, gatherers), strict=True))
        return found, finished(observers)

    inputs = [{str(layer.input) for layer in family} for family in every]
    sweep = replace(sweep, saved=sweep.saved.given("hessians", sorted(watched)))
    by_block = sweep.study(set(watched).union(*inputs), study, inputs) if every or watched else []
    found = {name: one for own, _ in by_block for name, one in own.items() if one}
    statistics: dict[Layer, InputStatistics] = {}
    for family in every:
        if own := next((found[layer.name] for layer in family if layer.name in found), None):
            statistics |= dict.fromkeys(family, own)
    return statistics, {name: one for _, own in by_block for name, one in own.items()}


def _fitting_memory(every: Sequence[list[Layer]], algebra: Algebra) -> Iterator[list[list[Layer]]]:
    allowed = min(spare_memory() // 4, algebra.spare_memory() // 4, _MOST_SUMS_BYTES)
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
    view: View, gatherers: Sequence[_Gatherer], observers: Mapping[str, TensorObserver]
) -> Iterator[int]:
    uses = [(one, layer) for one in gatherers for layer in one.family]

    def draw(
        index: int, seen: Seen, mask: Array | None
    ) -> list[tuple[_Gatherer, Array, Array | None]]:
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

    for done, drawn in enumerate(view.each(draw), 1):
        for one, rows, extremes in drawn:
            one.add(rows, extremes)
        list(ordered_map(_Gatherer.absorb, [one for one in gatherers if one.is_due]))
        yield done


def _extremes(array: Array) -> Array:
    rows = array.reshape(-1, array.shape[-1])
    return bounded(np.array([rows.min(0), rows.max(0)]))


def _usable(rows: Array) -> Array:
    return rows if np.isfinite(rows).all() else bounded(rows)
