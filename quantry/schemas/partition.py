"""The groups of nodes in a model: chosen by operator type, or because they compute in integers."""

from typing import Literal

from pydantic import Field

from quantry.schemas.measurements import Reported


class Partition(Reported):
    """A connected group of allowed nodes, by name."""

    nodes: list[str]
    inputs: list[str] = Field(description="Read inside and made outside, constants included.")
    outputs: list[str] = Field(description="Read outside, read by nothing, or ends.")
    file: str | None = Field(default=None, description="Its ONNX model, if it is runnable.")


class Part(Reported):
    """One of the ONNX models that together compute what the whole does."""

    file: str
    data: str | None = Field(default=None, description="The file of its external data.")
    inputs: list[str] = Field(description="What it must be fed. It holds its own constants.")
    outputs: list[str]
    partition: int | None = Field(
        description="An index into `partitions`; null for the nodes in between."
    )


class PartitionReport(Reported):
    """The result of a `partition` job."""

    version: int = 1
    summary: str
    partitions: list[Partition]
    parts: list[Part] = Field(default=[], description="If runnable: in an order to run them in.")

    def files(self) -> list[str]:
        return [name for part in self.parts for name in (part.file, part.data) if name]


class Region(Reported):
    """Connected layers that hand each other integers."""

    first: str
    last: str
    operators: dict[str, int] = Field(description="How many layers of each type it has.")


class Conversion(Reported):
    """A place where an activation changes between float and integers, or between two scales."""

    kind: Literal["quantize", "dequantize", "rescale"]
    node: str
    region: int | None = Field(description="An index into `regions`; null if it serves none.")


class Regions(Reported):
    """Where the graph asks for integer arithmetic. A device may still run some of it in float."""

    regions: list[Region] = Field(default=[])
    conversions: list[Conversion] = Field(default=[])
