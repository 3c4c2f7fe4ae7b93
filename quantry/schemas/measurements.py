"""The measured parts of a report."""

from pydantic import BaseModel, ConfigDict, Field


class Reported(BaseModel):
    """Strict JSON on the way out; on the way in, fields of a later release are kept."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class ChannelGroup(Reported):
    """Channels so much smaller than their neighbours that the output's total says nothing."""

    axis: int
    channels: str = Field(description="Ranges of indices, both ends included, such as `4-83`.")
    sqnr_db: float
    cosine: float
    intervals: dict[str, tuple[float, float]] = {}
    missed: list[str] = []


class OutputMetrics(Reported):
    """One output against the float model's. A metric that does not apply is null."""

    name: str
    sqnr_db: float | None = None
    cosine: float | None = None
    max_error: float | None = None
    worst_channel_sqnr_db: float | None = None
    agreement: float | None = None
    accuracy_drop: float | None = None
    kl: float | None = None
    float_accuracy: float | None = None
    intervals: dict[str, tuple[float, float]] = Field(default={}, description="At 95%, by metric.")
    budget: dict[str, float] = Field(default={}, description="The limits that it was held to.")
    missed: list[str] = Field(
        default=[],
        description="Keys of `budget` missed by it or by a group; also `finite` and `shape`.",
    )
    groups: list[ChannelGroup] = Field(
        default=[], description="Held to `sqnr_db` and `cosine` apart."
    )
    class_axis: int | None = None
    mask: str | None = Field(
        default=None, description="The input that marked the positions that count."
    )


class Size(Reported):
    """Bytes on disk, external data included."""

    float_bytes: int
    bytes: int
    ratio: float


class Latency(Reported):
    """Of one run, with the two models timed in turns."""

    float_ms: float
    ms: float
    speedup: float
    threads: int
    interval: tuple[float, float] | None = Field(default=None, description="Of `speedup`, at 95%.")


class Device(Reported):
    """What the model was verified on."""

    name: str
    runtime: str | None = None
    version: str | None = Field(default=None, description="Of the runtime.")
    processor: str | None = None
    architecture: str | None = None
    flags: list[str] = Field(
        default=[], description="The instruction sets that matter to quantization."
    )
    saturates: bool | None = Field(
        default=None, description="Whether it adds pairs of 8-bit products in a saturating int16."
    )
