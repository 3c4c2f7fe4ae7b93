"""The table of fixes that a command offers: how to provoke each, and how to paste it.

A case writes its files into the current folder and returns the command that meets the message.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx.parser
import pytest

from tests.small_models import build

QUANTIZE = "quantry quantize m.onnx -o q.onnx"
WITH_DATA = f"{QUANTIZE} --data d.npz --scheme int8"


class Case(NamedTuple):
    words: str
    """Words of the message, by which it is found both in the output and in the source."""
    provoke: Callable[..., str]
    paste: Callable[[str, str], str]
    limits: dict[str, int]
    """Limits that are lowered, so that a small file passes them."""


CASES = []


def case(words, paste, **limits):
    def register(provoke):
        CASES.append(Case(words, provoke, paste, limits))
        return provoke

    return register


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def dense(samples=True):
    """A model from `x` of [n, 64] to `y` of [n, 16], with samples."""
    onnx.save(build(), "m.onnx")
    shutil.copy("m.onnx", "same.onnx")
    if samples:
        np.savez("d.npz", x=normal(96, 64))


def model(text, path="m.onnx", **weights):
    """Saves a model from ONNX's text form. Each weight is given by its shape."""
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17, "local": 1]> g {text}')
    for name, shape in weights.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape), name))
    onnx.save(proto, Path(path))


COVERED_BY_TESTS = []


def covers(*words):
    """Marks a test that pastes the fixes of the messages with these words, which it is given."""
    COVERED_BY_TESTS.extend(words)
    return pytest.mark.parametrize("words", [words if words[1:] else words[0]], ids=[""])
