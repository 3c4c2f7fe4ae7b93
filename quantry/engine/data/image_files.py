"""Datasets of JPEG and PNG files, each decoded once."""

import struct
import warnings
from collections.abc import Mapping
from functools import partial

from PIL import Image

from quantry.engine.arrays import Feed
from quantry.engine.context import Context
from quantry.engine.data.fills import check_size
from quantry.engine.data.pixels import Preparation, example_rule, upright
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import Dataset, Spool
from quantry.engine.parallel import ordered_map
from quantry.errors import InputError
from quantry.formats import limits
from quantry.formats.archives import Member
from quantry.formats.contents import identify
from quantry.formats.wording import listed

_UNDECODABLE = (OSError, SyntaxError, ValueError, struct.error)


def read_images(
    members: list[Member], inputs: Mapping[str, Input], spool: Spool, context: Context
) -> Dataset:
    preparations = [Preparation.of(each, each.image) for each in inputs.values() if each.image]
    if not preparations:
        raise InputError(
            "missing_image_rule",
            "The data is image files, and the recipe does not say how the model wants them "
            'prepared. For an ImageNet model, for example: "inputs": '
            f"{example_rule(next(iter(inputs), 'INPUT'))}",
        )
    for each in preparations:
        check_size(each.input, (each.channels, *(each.size or ())))
        if each.rule.scale is None and each.input.dtype.kind == "f":
            context.warn(
                "image_scale_assumed",
                f"The recipe gives no `scale` for {each.input.name!r}, so pixels run from 0 to "
                f"{255 * each.scale:g} before `mean` and `std`. Set it if that is wrong.",
            )
    images = [member for member in members if identify(member.head()) == "image"]
    with warnings.catch_warnings():  # of large pictures and odd EXIF tags, which both work
        warnings.filterwarnings("ignore", module="PIL")
        decoded = zip(images, ordered_map(partial(_decode, preparations), images), strict=True)
        records = {
            member.name: {name: spool.add(array) for name, array in pixels.items()}
            for member, pixels in decoded
            if pixels
        }
    skipped = [member.name for member in members if member.name not in records]
    if not records:
        raise InputError(
            "no_samples", f"No image could be decoded: {listed(skipped)}. Copy the files again."
        )
    if skipped:
        context.warn(
            "files_skipped",
            f"Files that are not whole JPEG or PNG images were skipped: {listed(skipped)}.",
        )
    return Dataset(
        {f"image {name!r}": arrays for name, arrays in records.items()},
        typed=False,
        finish={each.input.name: each.normalised for each in preparations},
    )


def _decode(preparations: list[Preparation], member: Member) -> Feed | None:
    try:
        with member.open() as stream, Image.open(stream, formats=("JPEG", "PNG")) as picture:
            if picture.width * picture.height > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            shown = upright(picture)
    except Image.DecompressionBombError as error:
        raise InputError(
            "too_large",
            f"The image {member.name!r} has more than {limits.IMAGE_PIXELS:,} pixels, the limit. "
            "Scale it down or leave it out.",
        ) from error
    except _UNDECODABLE:
        return None
    return {each.input.name: each.pixels(shown) for each in preparations}
