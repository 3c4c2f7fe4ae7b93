"""A dataset that is being read, and all that says how to prepare its raw records."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from quantry.engine.context import Context
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import Spool
from quantry.files.archives import Member
from quantry.files.configs import Configs
from quantry.schemas.inputs import Columns

Record = TypeVar("Record")
TextKind = Literal["samples", "queries", "running"]
"""Each text is a sample; or pairs are grouped by their first text; or all is one long text."""
LabelKind = Literal["classes", "text", "none"]


@dataclass(frozen=True)
class Processing:
    """What the model's folder, its task and the recipe say about raw data."""

    configs: Configs = field(default_factory=Configs)
    columns: Columns = field(default_factory=Columns)
    text: TextKind = "samples"
    labels: LabelKind = "classes"
    needs_labels: bool = False
    """The budget rests on labels, so ones that cannot be used are refused and not ignored."""
    streams: bool = False
    """Each input has a first axis of steps, and a recording is cut into them."""
    most: int | None = None
    """No more records than this are worth preparing."""
    model_file: Path | None = None


@dataclass(frozen=True)
class DataSource:
    """A dataset that is being read, with the inputs of the model that it is for."""

    path: Path
    members: list[Member]
    """The files of a zip or folder in their natural order, or else the one file."""
    inputs: Mapping[str, Input]
    spool: Spool
    """Where arrays go that cannot be read in place."""
    context: Context
    processing: Processing = field(default_factory=Processing)
    names_classes: bool = False
    """The model answers with the names of classes, so labels may be those names."""

    @property
    def required(self) -> list[Input]:
        """The inputs that the data has to supply."""
        return [each for each in self.inputs.values() if each.required]

    def drawn(self, records: Sequence[Record], key: Callable[[Record], str]) -> Sequence[Record]:
        """As many records as are worth preparing, drawn evenly and whatever their order."""
        most = self.processing.most
        if most is None or len(records) <= most:
            return records
        hashes = [hashlib.sha256(key(one).encode(errors="replace")).digest() for one in records]
        distinct = sorted({digest: index for index, digest in enumerate(hashes)}.items())
        if len(distinct) > most:
            self.context.warn(
                "samples_drawn",
                f"Of {len(records):,} samples, {most:,} were drawn at random. To use more, raise "
                "the recipe's `samples`.",
            )
        return [records[index] for index in sorted(index for _, index in distinct[:most])]
