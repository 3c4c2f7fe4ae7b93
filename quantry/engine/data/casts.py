"""Giving an array its input's type, when no value is lost to that."""

from typing import Any

import numpy as np

from quantry.engine.data.signature import Input
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.wording import quoted


def type_name(dtype: np.dtype[Any]) -> str:
    """What messages call an element type."""
    return "text" if dtype.kind in "USO" else dtype.name


def cast(array: Array, expected: Input, where: str, typed: bool) -> Array:
    """The array in its input's type. It is refused if that loses more than float rounding.

    `typed` is false for JSON, where 3 may well stand for 3.0.
    """
    source, target = array.dtype, expected.dtype
    if source == target:
        return array

    def refusal(reason: str) -> InputError:
        return InputError(
            "type_mismatch",
            f"{where} gives {expected.name!r} as {type_name(source)}, but the model takes "
            f"{type_name(target)}. {reason}",
        )

    if target.kind == "O":
        if source.kind not in "US":
            raise refusal("Save it as text, with `dtype=str`.")
        try:
            text = np.char.decode(array, "utf-8") if source.kind == "S" else array
        except UnicodeDecodeError as error:
            raise refusal("Its bytes are not UTF-8: save it with `dtype=str`.") from error
        return np.asarray(text).astype(object)
    if source.kind in "US":
        if (word := _word_among_numbers(array)) is not None:
            raise refusal(f"{quoted(word)} is not a number. Write `NaN` for a missing one.")
        raise refusal("Save numbers, without quotes; for a text model, the tokenizer's output.")
    if source.kind not in "biuf":
        raise refusal("Save it as a plain array of that type.")
    if typed and target.kind == "f" and _looks_raw(array):
        raise refusal(
            "These look like raw pixels or audio, and only you know how the model wants them "
            f"scaled: normalise them as you do for inference and save them as {target.name}, or "
            "send image files with the recipe's `inputs[].image`."
        )
    with np.errstate(all="ignore"):
        result = array.astype(target)
        if target.kind == "f" and (source.kind == "f" or not typed):
            lost = np.isinf(result) & ~np.isinf(array)
        else:
            lost = (result.astype(source) != array) | ((result < 0) != (array < 0))
    if lost.any():
        raise refusal(f"The value {array[lost].flat[0]} would not survive the cast: correct it.")
    return result


def as_labels(array: Array) -> Array:
    """Labels as int64 if they are whole numbers, however saved. Soft labels stay as they are."""
    if array.dtype.kind == "U":
        return array
    with np.errstate(all="ignore"):
        whole = array.astype(np.int64)
    return whole if np.array_equal(whole, array) else array


def _word_among_numbers(array: Array) -> str | None:
    """The first word, such as "n/a", that has turned an array of numbers into text."""
    words = []
    for text in array.flat:
        try:
            float(text)
        except ValueError:
            words.append(str(text))
    return words[0] if 0 < len(words) < array.size else None


def _looks_raw(array: Array) -> bool:
    if array.dtype.kind not in "iu":
        return False
    if array.dtype.itemsize <= 2:
        return True
    is_colour_image = array.ndim == 4 and array.size > 0 and 3 in (array.shape[1], array.shape[3])
    return is_colour_image and bool(array.min() >= 0 and 1 < array.max() <= 255)
