"""Llama-shaped decoders of random weights, of any size, in onnxruntime-genai's layout."""

import json
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

CONTEXT = 512
_POOL = 1 << 24


@dataclass(frozen=True)
class Shape:
    width: int
    inner: int
    blocks: int
    heads: int
    vocabulary: int

    @property
    def weights(self):
        a_block = self.width * (4 * self.width + 3 * self.inner)
        return self.blocks * a_block + 2 * self.vocabulary * self.width


def write_llama(folder, shape, dtype=np.float16):
    """One weight is in memory at a time."""
    folder.mkdir()
    with (folder / "model.onnx.data").open("wb") as file:
        graph = _Writer(file, shape, np.dtype(dtype)).graph()
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    decoder = {
        "filename": "model.onnx",
        "head_size": shape.width // shape.heads,
        "hidden_size": shape.width,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.heads,
        "num_hidden_layers": shape.blocks,
    }
    model = {"type": "llama", "vocab_size": shape.vocabulary, "context_length": CONTEXT}
    (folder / "genai_config.json").write_text(json.dumps({"model": model | {"decoder": decoder}}))
    return folder


def write_tokens(path, shape, count, length, seed=0):
    tokens = np.random.default_rng(seed).integers(shape.vocabulary, size=(count, length))
    np.savez(path, input_ids=tokens)
    return path


def generate(session, prompt, count):
    """The tokens that a stock session picks greedily, through its cache."""
    pasts = [one for one in session.get_inputs() if one.name.startswith("past")]
    dtype = np.float16 if "float16" in pasts[0].type else np.float32
    cache = [np.zeros((1, one.shape[1], 0, one.shape[3]), dtype) for one in pasts]
    tokens, fed = list(prompt), list(prompt)
    for _ in range(count):
        feed = {"input_ids": np.array([fed]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
        feed |= zip((one.name for one in pasts), cache, strict=True)
        logits, *cache = session.run(None, feed)
        assert np.isfinite(logits).all()
        tokens += (fed := [int(logits[0, -1].argmax())])
    return tokens[len(prompt) :]


class _Writer:
    def __init__(self, file, shape, dtype):
        self._file, self._shape, self._dtype = file, shape, dtype
        self._type = helper.np_dtype_to_tensor_dtype(dtype)
        self._random = np.random.default_rng(0)
        self._pool = self._random.standard_normal(_POOL, np.float32)
        self._nodes, self._constants = [], []

    def graph(self):
        shape, head = self._shape, self._shape.width // self._shape.heads
        angles = np.outer(np.arange(CONTEXT), 1e4 ** -np.linspace(0, 1, head // 2, endpoint=False))
        self._store("cos", np.cos(angles))
        self._store("sin", np.sin(angles))
        self._node("Constant", [], "one", value_ints=[1])
        seen = self._node("ReduceSum", ["attention_mask", "one"], "seen", keepdims=0)
        self._node("Cast", [self._node("Sub", [seen, "one"], "before")], "last", to=6)
        length = self._node("Shape", ["attention_mask"], "length", start=1)
        self._node("Cast", [self._node("Squeeze", [length], "count")], "total", to=6)
        table = self._weight("table", shape.vocabulary, shape.width, 1)
        stream = self._node("Gather", [table, "input_ids"], "embedded")
        for block in range(shape.blocks):
            stream = self._block(block, stream)
        last = self._multiply(self._norm("final", stream), "head", shape.width, shape.vocabulary, 3)
        self._node("Cast", [last], "logits", to=TensorProto.FLOAT)
        describe, caches = helper.make_tensor_value_info, range(shape.blocks)
        names = [f"{block}.{part}" for block in caches for part in ("key", "value")]
        inputs = [
            describe("input_ids", TensorProto.INT64, ["batch_size", "sequence_length"]),
            describe("attention_mask", TensorProto.INT64, ["batch_size", "total_sequence_length"]),
        ]
        outputs = [describe("logits", 1, ["batch_size", "sequence_length", shape.vocabulary])]
        for name in names:
            for ends, prefix, time in (
                (inputs, "past_key_values", "past_sequence_length"),
                (outputs, "present", "total_sequence_length"),
            ):
                sizes = ["batch_size", shape.heads, time, head]
                ends.append(describe(f"{prefix}.{name}", self._type, sizes))
        return helper.make_graph(self._nodes, "llama", inputs, outputs, self._constants)

    def _block(self, block, stream):
        width, inner, heads = self._shape.width, self._shape.inner, self._shape.heads
        qkv = self._multiply(
            self._norm(f"{block}.before", stream), f"{block}.qkv", width, 3 * width
        )
        past = [f"past_key_values.{block}.{part}" for part in ("key", "value")]
        self._nodes.append(
            helper.make_node(
                "GroupQueryAttention",
                [qkv, "", "", *past, "last", "total", "cos", "sin"],
                [f"{block}.attended", f"present.{block}.key", f"present.{block}.value"],
                f"{block}.attention",
                domain="com.microsoft",
                num_heads=heads,
                kv_num_heads=heads,
                do_rotary=1,
            )
        )
        # As in a trained model, each block changes the stream only a little.
        gain = self._shape.blocks**-0.5
        attended = self._multiply(f"{block}.attended", f"{block}.o", width, width, gain)
        stream = self._node("Add", [stream, attended], f"{block}.middle")
        normed = self._norm(f"{block}.between", stream)
        gate, up = (
            self._multiply(normed, f"{block}.{one}", width, inner) for one in ("gate", "up")
        )
        opened = self._node("Sigmoid", [gate], f"{block}.opened")
        gated = self._node("Mul", [gate, opened], f"{block}.silu")
        hidden = self._node("Mul", [gated, up], f"{block}.hidden")
        down = self._multiply(hidden, f"{block}.down", inner, width, gain)
        return self._node("Add", [stream, down], f"{block}.stream")

    def _norm(self, name, value):
        gains = self._store(f"{name}.gains", 1 + 0.1 * self._random.normal(size=self._shape.width))
        return self._node("SimplifiedLayerNormalization", [value, gains], name, axis=-1)

    def _multiply(self, value, name, rows, columns, gain=1):
        weight = self._weight(f"{name}.weight", rows, columns, gain / rows**0.5)
        return self._node("MatMul", [value, weight], name)

    def _weight(self, name, rows, columns, deviation):
        """Each row is a random run of one pool of numbers, which is far quicker than drawing it."""
        pool = (self._pool[: max(columns * 128, 1 << 16)] * deviation).astype(self._dtype)
        runs = np.lib.stride_tricks.sliding_window_view(pool, columns)
        return self._store(name, runs[self._random.choice(len(runs), rows, replace=False)])

    def _store(self, name, array):
        tensor = TensorProto(name=name, data_type=self._type, dims=array.shape, data_location=1)
        start = self._file.tell()
        self._file.write(np.ascontiguousarray(array, self._dtype).view(np.uint8).data)
        place = {
            "location": "model.onnx.data",
            "offset": start,
            "length": self._file.tell() - start,
        }
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants.append(tensor)
        return name

    def _node(self, op_type, inputs, name, **attributes):
        self._nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name
