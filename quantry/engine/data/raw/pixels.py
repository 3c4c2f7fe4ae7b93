"""Turning a picture into the tensor that an input takes, as the recipe says."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from quantry.engine.data.signature import Dim, Input, fits
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.wording import shape_text
from quantry.schemas.inputs import ImageRule

# ImageNet's usual preparation, with the means and deviations that torchvision's models expect.
_USUAL_SIDE = 224
_USUAL_STATISTICS = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


@dataclass(frozen=True)
class Preparation:
    """An image rule, completed from the input's declaration and checked against it."""

    input: Input
    rule: ImageRule
    size: tuple[int, int] | None
    """The height and the width, or None to keep each picture's own."""
    channels: int
    channels_first: bool
    resizer: Callable[[Image.Image], Image.Image] | None = None
    """Takes the place of the rule's own way to resize."""

    @classmethod
    def of(cls, each: Input, rule: ImageRule) -> "Preparation":
        dims = (None,) * 4 if each.dims is None else each.dims
        if len(dims) not in (3, 4) or each.dtype.kind not in "iuf":
            raise _refusal(each, "it is not a tensor of numbers with three or four axes")
        dims = dims[-3:]
        first = rule.layout == "nchw" if rule.layout else not _has_channels_last(dims)
        depth, *sides = dims if first else (dims[2], *dims[:2])
        grey = rule.color in ("gray", "grey") if rule.color else depth == 1
        size = (rule.size, rule.size) if isinstance(rule.size, int) else rule.size or _fixed(sides)
        if size is None and any(isinstance(side, int) for side in sides):
            raise _refusal(each, "only one side is fixed, so the recipe has to give a `size`")
        preparation = cls(each, rule, size, 1 if grey else 3, first)
        height, width = size or (1, 1)
        made = (preparation.channels, height, width)
        made = made if first else (height, width, preparation.channels)
        if not fits(made, dims):
            raise _refusal(
                each,
                f"the recipe makes images of {shape_text(made)}. Check `size`, which is "
                "[height, width], `color` and `layout`",
            )
        preparation._check_normalisation()
        return preparation

    @property
    def scale(self) -> float:
        """What pixels are multiplied by: 1/255 unless the input or the statistics are in pixels."""
        rule = self.rule
        in_pixels = np.max(np.abs(rule.mean)) > 1 or np.max(rule.std) > 1
        return rule.scale or (1 if in_pixels or self.input.dtype.kind != "f" else 1 / 255)

    def pixels(self, picture: Image.Image) -> Array:
        """A picture as bytes in the input's shape, a quarter the size of the finished tensor."""
        mode = "L" if self.channels == 1 else "RGB"
        picture = self._resized(picture if picture.mode == mode else picture.convert(mode))
        array = np.atleast_3d(np.asarray(picture))
        if self.rule.color == "bgr":
            array = array[..., ::-1]
        if self.channels_first:
            array = array.transpose(2, 0, 1)
        return array if len(self.input.dims or ()) == 3 else array[np.newaxis]

    def normalised(self, pixels: Array) -> Array:
        """The finished tensor, from the bytes that `pixels` gave."""
        shape = (-1, 1, 1) if self.channels_first else (-1,)
        precision = np.result_type(self.input.dtype, np.float32)
        mean = np.array(self.rule.mean, precision).reshape(shape)
        std = np.array(self.rule.std, precision).reshape(shape)
        # Dividing gives the very bits of the usual `pixels / 255`, and so the same digests.
        values: Array = (pixels.astype(precision) / (1 / self.scale) - mean) / std
        return values

    def shown(self, pixels: Array) -> Array:
        """The bytes that `pixels` gave, as rows of red, green and blue or of grey."""
        array = pixels.reshape(pixels.shape[-3:])
        array = array.transpose(1, 2, 0) if self.channels_first else array
        return array[..., ::-1] if self.rule.color == "bgr" else array

    def _resized(self, picture: Image.Image) -> Image.Image:
        if self.resizer:
            return self.resizer(picture)
        if self.size is None:
            return picture
        height, width = self.size
        method = Image.Resampling[self.rule.interpolation.upper()]
        if self.rule.resize == "stretch":
            return picture.resize((width, height), method)
        ratios = (width / picture.width, height / picture.height)
        if self.rule.resize == "letterbox":
            inner = [max(1, round(side * min(ratios))) for side in picture.size]
            canvas = Image.new(picture.mode, (width, height), (self.rule.pad,) * self.channels)
            corner = ((width - inner[0]) // 2, (height - inner[1]) // 2)
            canvas.paste(picture.resize((inner[0], inner[1]), method), corner)
            return canvas
        # The same pixels as resizing and then cropping, without making the part that is cut off.
        zoom = max(ratios) / self.rule.crop_fraction
        left, right = _centred(picture.width, width, zoom)
        top, bottom = _centred(picture.height, height, zoom)
        return picture.resize((width, height), method, box=(left, top, right, bottom))

    def _check_normalisation(self) -> None:
        rule = self.rule
        for name, values in (("mean", rule.mean), ("std", rule.std)):
            if isinstance(values, list) and len(values) not in (1, self.channels):
                reason = f"`{name}` has {len(values)} values for {self.channels} channels"
                raise _refusal(self.input, reason)
        if rule.scale == 255:
            reason = f"`scale` multiplies pixels, so to divide by 255 it must be {1 / 255}"
            raise _refusal(self.input, reason)


def upright(picture: Image.Image) -> Image.Image:
    """The picture as a viewer shows it: turned as its EXIF tag says, with eight bits a channel."""
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey to white
        return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return picture.convert("RGBA") if picture.mode == "P" else picture


def example_rule(inputs: Iterable[Input]) -> dict[str, Any]:
    """ImageNet's preparation as a recipe, fitted to the input that is most like an image."""
    each = max(inputs, key=lambda one: (len(one.dims or ()) == 4, len(one.dims or ()) == 3))
    dims = (None, None, None, *(each.dims or ()))[-3:]
    depth, *sides = (dims[2], *dims[:2]) if _has_channels_last(dims) else dims
    size = [side if isinstance(side, int) else _USUAL_SIDE for side in sides]
    image: dict[str, object] = {"size": size, "resize": "crop"}
    if each.dtype.kind == "f":
        image |= {"scale": 1 / 255} | ({} if depth == 1 else _USUAL_STATISTICS)
    return {"inputs": [{"name": each.name, "image": image}]}


def _has_channels_last(dims: tuple[Dim, ...]) -> bool:
    return dims[2] in (1, 3) and dims[0] not in (1, 3)


def _centred(side: int, kept: int, zoom: float) -> tuple[float, float]:
    """Where the middle `kept` pixels of the zoomed side lie in the original."""
    zoomed = max(kept, int(side * zoom + 1e-6))
    start = round((zoomed - kept) / 2)
    return start * side / zoomed, (start + kept) * side / zoomed


def _fixed(sides: list[Dim]) -> tuple[int, int] | None:
    height, width = sides
    return (height, width) if isinstance(height, int) and isinstance(width, int) else None


def _refusal(each: Input, reason: str) -> InputError:
    return InputError(
        "invalid_image_rule",
        f"Cannot prepare images for {each.name!r}, which takes {shape_text(each.dims)}: {reason}.",
    )
