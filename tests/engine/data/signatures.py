"""Models that are only their inputs, and a short way to open data for them."""

import tempfile
from pathlib import Path

import numpy as np
import onnx_ir as ir

from quantry.engine.context import Context
from quantry.engine.data.reader import open_samples
from quantry.schemas.inputs import InputRule
from tests.files.files import npz, upload


def taking(inputs):
    """`{name: dims}` for float32, or `{name: (type, dims)}`."""
    values = []
    for name, declared in inputs.items():
        kind, dims = declared if isinstance(declared, tuple) else ("float", declared)
        shape = None if dims is None else ir.Shape(dims)
        element = ir.DataType[kind.upper()]
        values.append(ir.Value(name=name, type=ir.TensorType(element), shape=shape))
    return ir.Model(ir.Graph(values, [], nodes=[]), ir_version=8)


def decoder(mask_axis="past_sequence_length + 1", past_axis="past_sequence_length"):
    """A language model exported with its key-value cache."""
    cache = ["batch_size", 3, past_axis, 4]
    return {
        "input_ids": ("int64", ["batch_size", "sequence_length"]),
        "attention_mask": ("int64", ["batch_size", mask_axis]),
        "position_ids": ("int64", ["batch_size", "sequence_length"]),
        "past_key_values.0.key": cache,
        "past_key_values.0.value": cache,
        "use_cache_branch": ("bool", [1]),
    }


DECODER_FILLS = [
    InputRule(name="past_key_values.*", fill="empty"),
    InputRule(name="attention_mask", fill="ones"),
    InputRule(name="position_ids", fill="positions"),
    InputRule(name="use_cache_branch", fill="zeros"),
]
AXIS_NAMES = [
    ("past_sequence_length + 1", "past_sequence_length"),
    ("past_sequence_length + sequence_length", "past_sequence_length"),
    ("total_sequence_length", "past_sequence_length"),
    ("sequence_length", "sequence_length"),
    (None, None),
]


class Opener:
    """Opens a path, a file's bytes or a dictionary of arrays, and keeps the warnings."""

    def __init__(self, folder):
        self.folder = folder
        self.warnings = {}

    def __call__(self, inputs, data, rules=()):
        model = inputs if isinstance(inputs, ir.Model) else taking(inputs)
        data = npz(data) if isinstance(data, dict) else data
        own = Path(tempfile.mkdtemp(dir=self.folder))  # samples are read from their file in place
        path = upload(own, data) if isinstance(data, bytes) else data
        context = Context(self.folder)
        samples = open_samples(path, model, [InputRule.model_validate(r) for r in rules], context)
        self.warnings = {notice.code: notice.message for notice in context.warnings}
        return samples


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
