"""The measured parts of a report."""

from pydantic import BaseModel, ConfigDict


class Reported(BaseModel):
    """Strict JSON on the way out; on the way in, fields of a later release are kept."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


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
    intervals: dict[str, tuple[float, float]] = {}
    missed: list[str] = []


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


class Device(Reported):
    """What the model was verified on."""

    name: str
