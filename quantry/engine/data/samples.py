"""Samples as the rest of the engine sees them: read one at a time, ready for the model."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from quantry.engine.tensors.arrays import Array, Feed

REPEATED = -1
"""The position of a row that must not count: it was seen before, or it only pads a batch."""
_ROUNDED = "~"


@dataclass(frozen=True)
class Caption:
    """How a report names and shows one row of raw data."""

    shown: str
    """The text itself, or the name of its file."""
    label: str | None = None
    picture: Callable[[], Array] | None = field(default=None, compare=False)
    """Reads the pixels that the model gets."""
    sound: Callable[[], tuple[Array, int]] | None = field(default=None, compare=False)
    """Reads the start of the sound that the model gets, and gives its rate too."""


@dataclass(frozen=True)
class Sample:
    """One run of the model: every input, exactly as the model takes it."""

    feed: Feed
    labels: Array | None = None
    rows: tuple[int, ...] = ()
    """For each row of the batch, its position among the rows of the user's data, or `REPEATED`.

    A run that is a single sample has one. With none, every row counts.
    """
    captions: tuple[Caption, ...] = ()

    def caption(self, row: int = 0) -> Caption:
        """The caption of a row. One that came as arrays is named by its position."""
        if row < len(self.captions):
            return self.captions[row]
        return Caption(f"sample {self.rows[row]}" if row < len(self.rows) else "a sample")


class SampleRow(NamedTuple):
    """One row of a run: where it is in the user's data, and the hash that tells it from others."""

    position: int
    digest: str
    rounded: tuple[str, ...] = ()
    """The hashes that it would have if it had been saved in a narrower float type."""

    def marks(self) -> tuple[str, ...]:
        """What to record of this row, for `is_among` to recognise it."""
        return (self.digest, *(_ROUNDED + each for each in self.rounded))

    def is_among(self, marks: Collection[str]) -> bool:
        """Whether it is one of the marked rows, a rounded copy of one, or the original of one.

        Two rows that merely round to the same values are different rows.
        """
        return any(mark in marks for mark in (self.digest, _ROUNDED + self.digest, *self.rounded))


Rows = tuple[SampleRow, ...]


@dataclass(frozen=True)
class Seen:
    """The samples that a profile has seen."""

    runs: Sequence[str] = ()
    """The hash of each run."""
    rows: Sequence[str] | None = None
    """The marks of their rows. A profile of version 1 has none."""


@dataclass(frozen=True)
class Samples:
    """A sequence of samples that are read on demand, from several threads at once if need be."""

    read: Callable[[int], Sample]
    positions: Sequence[int]
    digests: Sequence[str]
    """A hash of each run's inputs, which is the same whichever file format held them."""
    batches: Sequence[Rows] | None = None
    """The rows of each run. None makes each run one row, with the run's position and hash."""
    regrouped_from: Mapping[str, Rows] = field(default_factory=dict)
    """If rows were put into other batches than the file's order gives: those batches, by hash."""

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: int) -> Sample:
        sample = self.read(self.positions[index])
        if self.batches is None:
            return sample
        return replace(sample, rows=tuple(row.position for row in self.batches[index]))

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def rows_of(self, index: int) -> Rows:
        """The rows of one run."""
        if self.batches is None:
            return (SampleRow(self.positions[index], self.digests[index]),)
        return self.batches[index]

    @property
    def row_count(self) -> int:
        """The number of rows that count."""
        return sum(row.position != REPEATED for row in self._rows())

    def row_marks(self) -> set[str]:
        """The marks of every row that a run of these samples shows to the model."""
        return {mark for row in self._rows() for mark in row.marks()}

    def seen(self) -> "Seen":
        """What a profile records of these samples."""
        return Seen(self.digests, sorted(self.row_marks()))

    def take(self, indices: Iterable[int]) -> "Samples":
        """The runs at these indices, in that order."""
        chosen = list(indices)
        return replace(
            self,
            positions=[self.positions[i] for i in chosen],
            digests=[self.digests[i] for i in chosen],
            batches=None if self.batches is None else [self.batches[i] for i in chosen],
        )

    def first(self, count: int) -> "Samples":
        """The first runs, or all of them if there are no more than `count`."""
        return self.take(range(min(count, len(self))))

    def counted_once(self, seen: Collection[str] = ()) -> "Samples":
        """These samples, in which a row counts only once, and not if it is among `seen`.

        A run is left out if none of its rows counts.
        """
        met: set[str] = set()
        batches = {}
        for index in range(len(self)):
            marked = []
            for row in self.rows_of(index):
                repeats = row.digest in met or row.is_among(seen)
                marked.append(row._replace(position=REPEATED) if repeats else row)
                if row.position != REPEATED:
                    met.add(row.digest)
            if any(row.position != REPEATED for row in marked):
                batches[index] = tuple(marked)
        return replace(self.take(batches), batches=list(batches.values()))

    def fingerprint(self) -> str:
        """A hash that is the same for the same samples, in any order."""
        return hashlib.sha256(" ".join(sorted(self.digests)).encode()).hexdigest()

    def _rows(self) -> Iterator[SampleRow]:
        return (row for index in range(len(self)) for row in self.rows_of(index))
