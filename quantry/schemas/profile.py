"""A profile as it is saved: JSON that a user may edit."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, FailFast, Field, model_validator

# Part of the file format: 16 bins for each step of an 8-bit range.
HISTOGRAM_BINS = 4096
_FLOAT32_MAX = 3.4028235e38

Value = Annotated[float, Field(ge=-_FLOAT32_MAX, le=_FLOAT32_MAX)]
Count = Annotated[int, Field(ge=0, lt=1 << 62)]
Values = Annotated[list[Value], FailFast()]


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class SavedHistogram(_Saved):
    """Bins of width 2**exponent; `counts[0]` is the bin that starts at `first` times that."""

    observed: tuple[Value, Value]
    exponent: int = Field(ge=-200, le=200)
    first: int = Field(ge=-HISTOGRAM_BINS // 2)
    counts: Annotated[list[Count], FailFast()]
    zeros: Count

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.first + len(self.counts) > HISTOGRAM_BINS // 2:
            raise ValueError("the histogram has too many bins")
        return self


class SavedChannels(_Saved):
    """A tensor's statistics by channel. Each list has one entry for each channel."""

    lows: Values
    highs: Values
    means: Values
    deviations: Values

    @model_validator(mode="after")
    def _same_lengths(self) -> Self:
        if len({len(self.lows), len(self.highs), len(self.means), len(self.deviations)}) > 1:
            raise ValueError("the lists of a tensor's channels differ in length")
        return self


class SavedTensor(_Saved):
    """What was observed of one tensor.

    A `min` or `max` that was edited is used as it stands, with no calibration.
    """

    min: Value
    max: Value
    unbounded: bool = Field(False, description="It also held NaN, infinity or a mask's filler.")
    quiet_weight: float = Field(1.0, ge=1, le=1e6)
    """How much more rounding counts, for the sake of quiet samples. Version 1 has none."""
    histogram: SavedHistogram | None = None
    channels: SavedChannels | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}")
        return self


class ProfileFile(_Saved):
    """Ranges and histograms of one model, on the samples whose hashes it lists."""

    version: Literal[1, 2]
    fingerprint: str
    samples: Annotated[list[str], FailFast()]
    rows: list[str] | None = Field(None, fail_fast=True)
    """The hashes of the rows in those samples. Version 1 has none."""
    tensors: dict[str, SavedTensor]
