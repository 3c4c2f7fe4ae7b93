"""How a recipe supplies inputs that the data does not hold as arrays."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from quantry.catalog.limits import AUDIO_RATE, IMAGE_SIDE, TABLE_COLUMNS
from quantry.schemas.recipe_limits import AtMost, Name

Fill = Literal["empty", "zeros", "ones", "positions"]
Side = Annotated[int, Field(ge=1, le=IMAGE_SIDE)]
Positive = Annotated[float, Field(gt=0)]


def _either_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_either_case)


class ImageRule(BaseModel):
    """How an image file becomes a tensor: resized, then `(pixel * scale - mean) / std`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    size: Side | tuple[Side, Side] | None = Field(
        None, description="`[height, width]`, or one number for a square. By default the model's."
    )
    resize: Literal["stretch", "crop", "letterbox"] = "stretch"
    crop_fraction: float = Field(
        1, gt=0, le=1, description="The share that `crop` keeps: 0.875 is 'resize 256, crop 224'."
    )
    pad: int = Field(114, ge=0, le=255, description="The grey level of `letterbox` borders.")
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    color: Annotated[Literal["rgb", "bgr", "gray", "grey"], AnyCase] | None = Field(
        None, description="By default `rgb`, or `gray` for a model that takes one channel."
    )
    scale: Positive | None = Field(
        None,
        description="Multiplies pixels of 0 to 255. By default 1/255; but 1 for an integer "
        "input, or where `mean` or `std` is above 1.",
    )
    mean: float | list[float] = Field(0.0, description="One number, or one for each channel.")
    std: Positive | list[Positive] = Field(1.0, description="One number, or one for each channel.")
    layout: Annotated[Literal["nchw", "nhwc"], AnyCase] | None = Field(
        None, description="By default whichever fits the model's input."
    )


class AudioRule(BaseModel):
    """How a recording becomes a tensor: mixed to one channel, resampled, and scaled to ±1."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    sample_rate: int = Field(
        16_000, ge=1000, le=AUDIO_RATE, description="The model takes so many values a second."
    )
    scale: Positive = Field(1.0, description="Multiplies the values: 32768 gives 16-bit levels.")
    chunk: int | None = Field(
        None, ge=1, le=1 << 24, description="A streaming model takes so many new values a step."
    )
    overlap: int = Field(
        0, ge=0, le=1 << 24, description="Each step also takes so many values from before."
    )


class Columns(BaseModel):
    """Which columns of a table hold what. By default their names tell."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    text: Name | None = Field(None, description="This column holds the text, or the query.")
    text_pair: Name | None = Field(None, description="This holds the second text, or the passage.")
    label: Name | None = Field(None, description="This holds the right answer.")
    features: Annotated[list[Name], AtMost(TABLE_COLUMNS)] | None = Field(
        None, description="These hold the model's inputs, in the model's order."
    )


class InputRule(BaseModel):
    """How to make the inputs whose names match. The last match wins."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(description="An input's name, or a shell glob.")
    fill: Fill | None = Field(None, description="What to feed where the data lacks the input.")
    shape: list[Annotated[int, Field(ge=0)] | str] | None = Field(
        None,
        description="Its sizes and axis names, where the model leaves them open. A target that "
        "needs fixed shapes gives the result these.",
    )
    image: ImageRule | None = None
    audio: AudioRule | None = None

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        ways = 3 - [self.fill, self.image, self.audio].count(None)
        if ways > 1 or (not ways and self.shape is None):
            raise ValueError(
                "an input takes either `fill` or `image` or `audio`, or a `shape` alone"
            )
        if self.shape is not None and (self.image or self.audio):
            raise ValueError("`shape` goes with `fill`; an image has `size`")
        return self
