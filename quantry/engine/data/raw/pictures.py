"""Picture files as a model's inputs. Each is decoded once."""

import math
import struct
import threading
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from PIL import Image

from quantry.catalog import limits
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.data.fills import check_size
from quantry.engine.data.raw.image_processors import configured
from quantry.engine.data.raw.labels import class_labels, file_labels, is_metadata
from quantry.engine.data.raw.pixels import Preparation, example_rule, upright
from quantry.engine.data.samples import Caption
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import LABELS, Dataset, StoredArray
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.wording import listed, quoted, recipe_fields

_UNDECODABLE = (OSError, SyntaxError, ValueError, struct.error)
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_SCALE_DOWN = "Scale it down or leave it out."
# Pictures are decoded on every core, and one of this size takes 100 MB for each copy meanwhile. The
# threshold is a judgement, not tuned.
_LARGE_PIXELS = 25_000_000
_ONE_AT_A_TIME = threading.Lock()


def prepare_pictures(files: Sequence[Member], source: DataSource) -> Dataset:
    """Decode and resize each picture, as the recipe's `image` rules or else the folder says.

    A picture that cannot be decoded is skipped, with a warning.
    """
    inputs, context = source.inputs, source.context
    preparations = [Preparation.of(each, each.image) for each in inputs.values() if each.image]
    for first in () if preparations else source.required[:1]:
        preparations += filter(None, [configured(first, source.processing.configs)])
    if not preparations:
        fix = example_rule(inputs.values())
        raise InputError(
            "missing_image_rule",
            "The data is image files, and the recipe does not say how the model wants them "
            f"prepared. Add {recipe_fields(**fix)} to the recipe, and change it to match "
            "how the model was trained.",
            fix,
        )
    for each in preparations:
        check_size(each.input, (each.channels, *(each.size or ())))
        if each.rule.scale is None and each.input.dtype.kind == "f":
            context.warn(
                "image_scale_assumed",
                f"The recipe gives no `scale` for {each.input.name!r}, so pixels run from 0 to "
                f"{255 * each.scale:g} before `mean` and `std`. Set it if that is wrong.",
            )
    drawn = source.drawn(files, lambda file: file.name)
    given, is_listed = file_labels(drawn, source)
    classes = class_labels(given, source, is_listed)
    records, captions, used = {}, {}, {file.name for file in files}
    with warnings.catch_warnings():  # of large pictures and odd EXIF tags, which both work
        warnings.filterwarnings("ignore", module="PIL")
        for index, pixels in enumerate(ordered_map(partial(_decode, preparations), drawn)):
            file = drawn[index].name
            if not pixels:
                used.remove(file)
                continue
            if classes is not None:
                pixels.setdefault(LABELS, classes[index : index + 1])
            stored = {key: source.spool.add(own) for key, own in pixels.items()}
            records[f"image {file!r}"] = stored
            picture = partial(_shown, preparations[0], stored[preparations[0].input.name])
            label = given[index] if classes is not None or is_listed else None
            captions[f"image {file!r}"] = (Caption(file, label, picture=picture),)
    skipped = [one.name for one in source.members if one.name not in used and not is_metadata(one)]
    if not records:
        raise InputError(
            "no_samples", f"No image could be decoded: {listed(skipped)}. Copy the files again."
        )
    if skipped:
        context.warn(
            "files_skipped",
            f"Files that are not whole pictures were skipped: {listed(skipped)}.",
        )
    finish = {each.input.name: each.normalised for each in preparations}
    return Dataset(records, typed=False, captions=captions, finish=finish)


def _shown(preparation: Preparation, stored: StoredArray) -> Array:
    return preparation.shown(stored.load())


def _decode(preparations: list[Preparation], member: Member) -> Feed | None:
    subject = f"The image {quoted(member.name)}"
    limits.enforce(member.size, limits.PICTURE_BYTES, f"{subject} has {{}} bytes", _SCALE_DOWN)
    try:
        with member.open() as stream, Image.open(stream, formats=_FORMATS) as picture:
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
