"""Showing a model's tensors on many samples: a block at a time, if the model is large.

All samples pass through one block before the next is opened, and wait on disk in between.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, TypeVar

import onnx_ir as ir

from quantry.engine.calibration.patches import mask_of
from quantry.engine.calibration.taps import Seen, Taps
from quantry.engine.compute.checkpoints import NOWHERE, Checkpoints
from quantry.engine.compute.memory import spare_memory
from quantry.engine.compute.parallel import cores, ordered_map
from quantry.engine.compute.spill import spilled
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.partitions.block_session import Block, last_reads
from quantry.engine.partitions.blocks import is_large
from quantry.engine.tensors.arrays import Array

Result = TypeVar("Result")
Look = Callable[[int, Seen, Array | None], Result]
"""Is given a sample's index, its tensors, and its padding mask."""


@dataclass(frozen=True)
class View:
    """The tensors that one block shows."""

    names: Collection[str]
    advance: Callable[[float], None]
    """Reports the share of this block's work that is done."""
    _count: int
    _run: Callable[[int], tuple[Seen, Array | None]]

    def each(self, look: Look[Result]) -> Iterator[Result]:
        """Run every sample, and yield in order what `look` makes of each, on several threads."""
        threads = cores()
        if threads > 2:
            held = sum(array.nbytes for arrays in self._run(0)[0].values() for array in arrays)
            threads = int(max(1, min(threads, spare_memory() // (8 * held + 1))))
        return ordered_map(lambda at: look(at, *self._run(at)), range(self._count), threads)


@dataclass(frozen=True)
class Sweep:
    """Passes of some samples through a model."""

    model: ir.Model
    samples: Samples
    context: Context
    advance: Callable[[float], None] = lambda _: None
    saved: Checkpoints = NOWHERE

    def study(
        self,
        names: Collection[str],
        study: Callable[[View], Result],
        together: Iterable[Collection[str]] = (),
    ) -> list[Result]:
        """What `study` makes of each block. Each set in `together` is shown by a single one."""
        taps = Taps(self.model, names, self.context)
        saved = self.saved.given(sorted(names))
        if is_large(taps.model):
            sets = (
                [taps.outputs[name] for name in one if name in taps.outputs] for one in together
            )
            return self._by_block(taps, self.context.blocks(taps.model, sets), study, saved)

        def run(index: int) -> tuple[Seen, Array | None]:
            feed = self.samples[index].feed
            return taps.run(feed), mask_of(feed)

        view = View({*taps.inputs, *taps.outputs}, self.advance, len(self.samples), run)
        return [saved.remembered("whole", lambda: study(view))]

    def tensors(self, names: Collection[str]) -> list[Seen]:
        """The named tensors on each sample, which lie on disk."""
        every: list[Seen] = [{} for _ in range(len(self.samples))]

        def collect(index: int, seen: Seen, _: object) -> None:
            every[index] |= {name: list(map(spilled, arrays)) for name, arrays in seen.items()}

        self.study(names, lambda view: len(list(view.each(collect))))
        return every

    def _by_block(
        self, taps: Taps, blocks: list[Block], study: Callable[[View], Result], saved: Checkpoints
    ) -> list[Result]:
        count, last = len(blocks), last_reads(blocks)
        results = list(takewhile(lambda one: one is not None, map(saved.load, range(count))))
        if len(results) == count:
            return results
        done, masks, carried = saved.load_passing() or (count, (), ())
        if done > len(results):
            done, carried, masks = 0, *zip(*map(self._start, range(len(self.samples))), strict=True)
        del results[done:], blocks[:done]
        for index in range(done, count):
            self.context.reach_block(index, count)
            self.advance(index / count)
            needed = {name for name, block in last.items() if block > index}
            step = _Step(taps, blocks.pop(0), carried, masks, needed, is_first=not index)

            def advance(share: float, index: int = index) -> None:
                self.advance((index + share) / count)

            view = View(step.names, advance, len(carried), step.run)
            results.append(saved.save(index, study(view)))
            carried = step.hand_on()
            del step, view  # with the block's weights
            saved.save_passing((index + 1, masks, carried))
        return results

    def _start(self, index: int) -> tuple[dict[str, Any], Array | None]:
        feed = self.samples[index].feed
        return {name: spilled(value) for name, value in feed.items()}, mask_of(feed)


class _Step:
    """One block, with what each sample brings to it and takes from it."""

    def __init__(
        self,
        taps: Taps,
        block: Block,
        carried: Sequence[dict[str, Any]],
        masks: Sequence[Array | None],
        needed: Collection[str],
        is_first: bool,
    ) -> None:
        self._taps, self._block, self._weights = taps, block, block.weights()
        self._carried, self._masks, self._needed = carried, masks, needed
        self._made: dict[int, dict[str, Any]] = {}
        shown = set(block.outputs)
        self.names = {name for name, output in taps.outputs.items() if output in shown}
        self.names.update(taps.inputs if is_first else ())

    def run(self, index: int) -> tuple[Seen, Array | None]:
        values = self._carried[index] | self._block.run(self._carried[index], self._weights)
        if index not in self._made:
            self._made[index] = {n: spilled(v) for n, v in values.items() if n in self._needed}
        return self._taps.among(values, self.names), self._masks[index]

    def hand_on(self) -> list[dict[str, Any]]:
        """What later blocks need of each sample."""
        every = range(len(self._carried))
        for _ in ordered_map(self.run, [index for index in every if index not in self._made]):
            pass
        return [self._made[index] for index in every]
