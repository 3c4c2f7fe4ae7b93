"""What a data format's reader is given, and what it gives back.

A reader finds the records in the user's files. It does not fit them to the model: matching keys,
casting and batching are the same for every format. Records that are not arrays yet, such as
pictures, are turned into tensors afterwards by the preparer that the format's row names.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from quantry.engine.context import Context
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import Dataset, Spool
from quantry.files.archives import Member


@dataclass(frozen=True)
class DataSource:
    """A dataset that is being read, with the inputs of the model that it is for."""

    path: Path
    members: list[Member]
    """The files of a zip or folder in their natural order. A single file has none."""
    inputs: Mapping[str, Input]
    spool: Spool
    """Where arrays go that cannot be read in place."""
    context: Context


Reader = Callable[[DataSource], Dataset]
Preparer = Callable[[Dataset, DataSource], Dataset]
"""Turns each of a dataset's `files` into arrays of its record."""
