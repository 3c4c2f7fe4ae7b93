"""Preparing records that are JPEG or PNG files as tensors. Each is decoded once."""

import math
import struct
import threading
import warnings
from contextlib import nullcontext
from functools import partial

from PIL import Image

from quantry.catalog import limits
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.data.fills import check_size
from quantry.engine.data.formats.interface import DataSource
from quantry.engine.data.pixels import Preparation, example_rule, upright
from quantry.engine.data.stored import Dataset
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.wording import listed, quoted

_UNDECODABLE = (OSError, SyntaxError, ValueError, struct.error)
_SCALE_DOWN = "Scale it down or leave it out."
# Pictures are decoded on every core, and one of this size takes 100 MB for each copy meanwhile. The
# threshold is a judgement, not tuned.
_LARGE_PIXELS = 25_000_000
_ONE_AT_A_TIME = threading.Lock()


def prepare_pictures(dataset: Dataset, source: DataSource) -> Dataset:
    """Decode and resize each record's picture for every input that has an `image` rule.

    Records whose picture cannot be decoded are dropped, with a warning.
    """
    inputs, context = source.inputs, source.context
    preparations = [Preparation.of(each, each.image) for each in inputs.values() if each.image]
    if not preparations:
        raise InputError(
            "missing_image_rule",
            "The data is image files, and the recipe does not say how the model wants them "
            f"prepared. Add {example_rule(inputs.values())} to the recipe, and change it to match "
            "how the model was trained.",
        )
    for each in preparations:
        check_size(each.input, (each.channels, *(each.size or ())))
        if each.rule.scale is None and each.input.dtype.kind == "f":
            context.warn(
                "image_scale_assumed",
                f"The recipe gives no `scale` for {each.input.name!r}, so pixels run from 0 to "
                f"{255 * each.scale:g} before `mean` and `std`. Set it if that is wrong.",
            )
    with warnings.catch_warnings():  # of large pictures and odd EXIF tags, which both work
        warnings.filterwarnings("ignore", module="PIL")
        decoded = ordered_map(partial(_decode, preparations), list(dataset.files.values()))
        records = {
            record: dataset.records[record]
            | {name: source.spool.add(array) for name, array in pixels.items()}
            for record, pixels in zip(dataset.files, decoded, strict=True)
            if pixels
        }
    used = {dataset.files[record].name for record in records}
    skipped = [member.name for member in source.members if member.name not in used]
    if not records:
        raise InputError(
            "no_samples", f"No image could be decoded: {listed(skipped)}. Copy the files again."
        )
    if skipped:
        context.warn(
            "files_skipped",
            f"Files that are not whole JPEG or PNG images were skipped: {listed(skipped)}.",
        )
    finish = {each.input.name: each.normalised for each in preparations}
    return Dataset(records, typed=False, finish=finish)


def _decode(preparations: list[Preparation], member: Member) -> Feed | None:
    subject = f"The image {quoted(member.name)}"
    limits.enforce(member.size, limits.PICTURE_BYTES, f"{subject} has {{}} bytes", _SCALE_DOWN)
    try:
        with member.open() as stream, Image.open(stream, formats=("JPEG", "PNG")) as picture:
            pixels = picture.width * picture.height
            _check_pixels(pixels, subject)
            # Resizing a long, thin picture makes one as long and no longer thin.
            excess = f"{subject} has a side of {{}} pixels"
            limits.enforce(max(picture.size), limits.PICTURE_SIDE, excess, _SCALE_DOWN)
            with _ONE_AT_A_TIME if pixels > _LARGE_PIXELS else nullcontext():
                shown = upright(picture)
                return {each.input.name: each.pixels(shown) for each in preparations}
    except Image.DecompressionBombError:  # Pillow's own limit, which is above ours
        _check_pixels(math.inf, subject)
        raise
    except _UNDECODABLE:
        return None


def _check_pixels(pixels: float, subject: str) -> None:
    limits.enforce(pixels, limits.PICTURE_PIXELS, f"{subject} has {{}} pixels", _SCALE_DOWN)
