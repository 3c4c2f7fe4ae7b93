"""A profile as it is saved: JSON that a user may edit."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from quantry.errors import InputError

MAX_PROFILE_BYTES = 256 << 20
HISTOGRAM_BINS = 4096
_FLOAT32_MAX = 3.4028235e38

Value = Annotated[float, Field(ge=-_FLOAT32_MAX, le=_FLOAT32_MAX)]


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class SavedHistogram(_Saved):
    """Bins of width 2**exponent; `counts[0]` is the bin that starts at `first` times that."""

    observed: tuple[Value, Value]
    exponent: int = Field(ge=-200, le=200)
    first: int = Field(ge=-HISTOGRAM_BINS // 2)
    counts: list[Annotated[int, Field(ge=0, lt=1 << 62)]]
    zeros: int = Field(ge=0, lt=1 << 62)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.first + len(self.counts) > HISTOGRAM_BINS // 2:
            raise ValueError("the histogram has too many bins")
        return self


class SavedChannels(_Saved):
    """One entry for each channel."""

    lows: list[Value]
    highs: list[Value]
    means: list[Value]
    deviations: list[Value]

    @model_validator(mode="after")
    def _same_lengths(self) -> Self:
        if len({len(self.lows), len(self.highs), len(self.means), len(self.deviations)}) > 1:
            raise ValueError("the lists of a tensor's channels differ in length")
        return self


class SavedTensor(_Saved):
    """A `min` or `max` that was edited is used as it stands, with no calibration."""

    min: Value
    max: Value
    unbounded: bool = Field(False, description="It also held NaN, infinity or a mask's filler.")
    histogram: SavedHistogram | None = None
    channels: SavedChannels | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}")
        return self


class ProfileFile(_Saved):
    """Ranges and histograms of one model, on the samples whose hashes it lists."""

    version: Literal[1]
    fingerprint: str
    samples: list[str]
    tensors: dict[str, SavedTensor]


def read_profile(path: Path) -> ProfileFile:
    try:
        if path.stat().st_size > MAX_PROFILE_BYTES:
            raise InputError(
                "profile_too_large", f"A profile may have at most {MAX_PROFILE_BYTES >> 20} MiB."
            )
        return ProfileFile.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError("invalid_profile", f"Cannot read the profile: {error}.") from error
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    raise InputError(
        "invalid_profile",
        f"This is not a valid profile ({cause}). A profile is the JSON file that "
        "`quantry profile` writes.",
    )
