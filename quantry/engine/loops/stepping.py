"""Running a whole sequence through a decoder's cache, so that a broken cache shows.

The tokens go in by portions, and the logits are put together again. For a sound decoder they are
those of one run over all the tokens.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from quantry.engine.devices.interface import DeviceSession
from quantry.engine.loops.decoder import Decoder, Decoding, Stage
from quantry.engine.tensors.arrays import Array, Feed
from quantry.engine.tensors.masks import align, padding_mask
from quantry.engine.tensors.sqnr import sqnr_db
from quantry.errors import RuntimeRefusal

Schedule = Callable[[int], list[int]]
"""Gives the positions at which a sequence of this length is cut, with both ends."""

# These are judgements. A single step costs as much as about 15 tokens of a longer portion. Rounding
# alone leaves two ways to run a float16 model 50 dB apart.
_SINGLE_STEPS, _MOST_SINGLE_STEPS = 3, 32
_ALIKE_DB = 40.0


def in_portions(length: int) -> list[int]:
    """Four quarters, of which the last three each start with a few single tokens."""
    starts = [max(length * quarter // 4, 1) for quarter in (1, 2, 3)]
    cuts = {min(start + step, length) for start in starts for step in range(_SINGLE_STEPS + 1)}
    return sorted({0, *cuts, length})


def singly(length: int) -> list[int]:
    """The later tokens one by one, for a decoder that takes only one beside its cache."""
    return [0, *range(max(length // 2, length - _MOST_SINGLE_STEPS, 1), length + 1)]


def logits_in_steps(decoding: Decoding, tokens: Array, schedule: Schedule) -> Array:
    """The logits after every token."""
    portions = pairwise(schedule(tokens.shape[1]))
    return np.concatenate([decoding.step(tokens[:, start:end]) for start, end in portions], 1)


def sound_schedule(first: Stage, later: Stage, feed: Feed) -> Schedule | None:
    """The quickest way to step with which the float decoder agrees with itself, if there is one."""
    tokens, mask = feed[first.decoder.tokens], padding_mask(feed)
    whole = Decoding(first, later, feed).step(tokens)
    real = align(feed, mask, whole.shape) if mask else None
    for schedule in (in_portions, singly):
        try:
            stepped = logits_in_steps(Decoding(first, later, feed), tokens, schedule)
        except RuntimeRefusal:
            continue
        if stepped.shape == whole.shape:
            parts = (whole - whole.mean(-1, keepdims=True), stepped - whole)
            powers = (
                np.square(part, dtype=float) * (1 if real is None else real) for part in parts
            )
            if sqnr_db(*(float(power.sum()) for power in powers)) > _ALIKE_DB:
                return schedule
    return None


@dataclass
class ThroughCache:
    """A decoder's session that takes each sample with an empty cache through the cache."""

    session: DeviceSession
    decoder: Decoder
    schedule: Schedule

    def __post_init__(self) -> None:
        self.output_names = self.session.output_names

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        decoder, names = self.decoder, names or self.output_names
        if not can_step(decoder, feed):
            return self.session.run(feed, names)
        stage, tokens = Stage(decoder, self.session), feed[decoder.tokens]
        kept = {name: key for key, name in decoder.presents.items() if key in decoder.pasts}
        others = [name for name in names if name != decoder.logits and name not in kept]
        decoding, cuts = Decoding(stage, stage, feed), self.schedule(tokens.shape[1])
        steps = [decoding.run(tokens[:, start:end], others) for start, end in pairwise(cuts)]

        def joined(name: str) -> Any:
            parts = [step[name] for step in steps]
            lengths = [np.shape(part)[1:2] for part in parts]
            by_token = lengths == [(end - start,) for start, end in pairwise(cuts)]
            return np.concatenate(parts, 1) if by_token else parts[-1]

        return [decoding.cache[kept[name]] if name in kept else joined(name) for name in names]


def can_step(decoder: Decoder, feed: Feed) -> bool:
    """Whether the feed has several tokens and an empty cache, which the decoder also gives back."""
    tokens = feed[decoder.tokens]
    is_closed = bool(decoder.pasts) and decoder.pasts.keys() <= decoder.presents.keys()
    is_empty = not any(feed[name].size for name in decoder.pasts.values() if name in feed)
    return is_closed and is_empty and tokens.ndim == 2 and tokens.shape[1] > 1
