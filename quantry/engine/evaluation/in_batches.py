"""Judging each sample inside a batch of the size that the user runs.

Some forms take one range for a whole batch, so a sample's result depends on its neighbours.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from quantry.engine.data.digests import feed_digest
from quantry.engine.data.samples import Samples
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Feed
from quantry.engine.tensors.sqnr import sqnr_db
from quantry.errors import RuntimeRefusal

# A judgement: rounding in another order leaves far more, and rows that are mixed up far less.
_SAME_DB = 50


@dataclass(frozen=True)
class Batches:
    """Samples of equal shapes, `size` at a time. A short batch repeats its samples."""

    samples: Samples
    size: int
    stacked: frozenset[str]
    """The inputs that have a batch axis. Samples share a batch only if the others are equal."""
    members: dict[str, list[int]]
    """For each sample's digest, the positions of all in its batch."""

    @classmethod
    def of(cls, samples: Samples, first: Feed, timed: Feed) -> "Batches | None":
        """The batches of the size that `timed` has, if that is several times `first`'s."""
        sizes = {
            name: len(timed[name]) // len(value)
            for name, value in first.items()
            if np.ndim(value) and len(value) and len(timed[name]) >= 2 * len(value)
        }
        if not sizes:
            return None
        size, kinds = min(sizes.values()), defaultdict[str, list[int]](list)
        digests = []
        for position, sample in enumerate(samples):
            digests.append(feed_digest(sample.feed))
            kinds[_kind(sample.feed, sizes)].append(position)
        cut = (one[at : at + size] for one in kinds.values() for at in range(0, len(one), size))
        return cls(samples, size, frozenset(sizes), {digests[i]: one for one in cut for i in one})

    def run(self, session: DeviceSession, positions: Sequence[int]) -> dict[str, list[Any]]:
        """Each of these samples' own rows of the outputs, by its digest."""
        feeds = [self.samples[position].feed for position in positions]
        filled = [feeds[at % len(feeds)] for at in range(self.size)]
        joined = {name: np.concatenate([feed[name] for feed in filled]) for name in self.stacked}
        rows = [np.split(output, self.size) for output in session.run(feeds[0] | joined)]
        return {feed_digest(feed): [own[at] for own in rows] for at, feed in enumerate(feeds)}

    def are_sound(self, float_model: DeviceSession) -> bool:
        """Whether the float model gives a sample in a batch what it gives it alone."""
        positions = max(self.members.values(), key=len)
        feed = self.samples[positions[-1]].feed
        try:
            together = self.run(float_model, positions)[feed_digest(feed)]
        except (RuntimeRefusal, ValueError, IndexError):  # an output has no batch axis
            return False
        return all(map(_is_same, float_model.run(feed), together))


class InBatches:
    """A session that answers each sample with its rows of its batch's outputs."""

    def __init__(self, session: DeviceSession, batches: Batches) -> None:
        self._session, self._batches = session, batches
        self.output_names = session.output_names
        self._waiting: dict[str, list[Any]] = {}
        self._lock = Lock()

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        if (positions := self._batches.members.get(digest := feed_digest(feed))) is None:
            return self._session.run(feed, names)
        with self._lock:
            if digest not in self._waiting:
                self._waiting |= self._batches.run(self._session, positions)
            outputs = dict(zip(self.output_names, self._waiting.pop(digest), strict=True))
        return [outputs[name] for name in names or self.output_names]


def _kind(feed: Feed, stacked: Collection[str]) -> str:
    """Equal for samples that can share a batch."""
    return feed_digest({n: np.array(np.shape(v)) if n in stacked else v for n, v in feed.items()})


def _is_same(alone: Any, together: Any) -> bool:
    if np.shape(alone) != np.shape(together):
        return False
    if np.asarray(alone).dtype.kind != "f":
        return bool(np.array_equal(alone, together))
    alone, together = (np.nan_to_num(one).astype(np.float64) for one in (alone, together))
    noise = np.square(alone - together).sum()
    return bool(noise == 0 or sqnr_db(np.square(alone).sum(), noise) > _SAME_DB)
