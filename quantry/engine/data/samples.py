"""Samples as the rest of the engine sees them: read one at a time, ready for the model."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from quantry.engine.tensors.arrays import Array, Feed


@dataclass(frozen=True)
class Sample:
    """One run of the model: every input, exactly as the model takes it."""

    feed: Feed
    labels: Array | None = None


@dataclass(frozen=True)
class Samples:
    """A sequence of samples that are read on demand, from several threads at once if need be."""

    read: Callable[[int], Sample]
    positions: Sequence[int]
    digests: Sequence[str]
    """A hash of each sample's inputs: the same whichever file format held them."""

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: int) -> Sample:
        return self.read(self.positions[index])

    def __iter__(self) -> Iterator[Sample]:
        return map(self.read, self.positions)

    def take(self, indices: Iterable[int]) -> "Samples":
        chosen = list(indices)
        return Samples(
            self.read, [self.positions[i] for i in chosen], [self.digests[i] for i in chosen]
        )

    def fingerprint(self) -> str:
        """A hash that is the same for the same samples, in any order."""
        return hashlib.sha256(" ".join(sorted(self.digests)).encode()).hexdigest()

    def first(self, count: int) -> "Samples":
        return self.take(range(min(count, len(self))))
