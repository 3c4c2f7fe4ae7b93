"""Tensors as bytes: the length of a JSON document, the document, and the arrays that it names."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

_LENGTH_BYTES = _ALIGNMENT = 8


def pack(value: Any) -> bytes:
    """Write plain values, arrays, and lists and dicts of them."""
    buffers: list[bytes] = []
    size = 0

    def described(item: Any) -> Any:
        nonlocal size
        if isinstance(item, dict):  # as pairs, since a runtime's maps may have numbers for keys
            return {"pairs": [[key, described(one)] for key, one in item.items()]}
        if isinstance(item, (list, tuple)):
            return [described(one) for one in item]
        if not isinstance(item, (np.ndarray, np.generic)):
            return item
        if item.dtype.kind in "OU":
            return {"texts": item.ravel().tolist(), "shape": item.shape}
        start, data = size, item.astype(item.dtype.newbyteorder("<"), copy=False).tobytes()
        buffers.extend([data, bytes(-len(data) % _ALIGNMENT)])
        size += len(data) + len(buffers[-1])
        return {"type": item.dtype.name, "shape": item.shape, "start": start}

    text = json.dumps(described(value)).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, *buffers])


def unpack(data: bytes) -> Any:
    """Read what `pack` wrote. Raises `ValueError` for anything else."""
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")

    def restored(item: Any) -> Any:
        if isinstance(item, list):
            return [restored(one) for one in item]
        if not isinstance(item, dict):
            return item
        if "pairs" in item:
            return {key: restored(one) for key, one in item["pairs"]}
        if "texts" in item:
            return np.array(item["texts"], object).reshape(item["shape"])
        dtype, count = np.dtype(item["type"]).newbyteorder("<"), math.prod(item["shape"])
        if dtype.kind not in "biuf" or min([item["start"], *item["shape"]]) < 0:
            raise ValueError("an array is described wrongly")
        array = np.frombuffer(data, dtype, count, end + item["start"])
        return array.astype(dtype.name).reshape(item["shape"])

    try:
        return restored(json.loads(data[_LENGTH_BYTES:end]))
    except (LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a message of tensors ({error!r})") from error
