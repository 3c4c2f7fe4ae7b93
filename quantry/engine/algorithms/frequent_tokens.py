"""Cutting a language model's output layer in two, so that its frequent tokens can have more bits.

An error in a token's logit counts as often as that token is likely. Tokenizers number their tokens
roughly by frequency, so the first few of them hold most of that. A tied table is cut with it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir

from quantry.engine.compute.spill import spilled
from quantry.engine.data.samples import Samples
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import only_reader, source
from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.graph.lazy_weights import Widened
from quantry.engine.graph.sharing import sharing_layers

# These are judgements. This share of a vocabulary is cut off, if it has so many of the samples'
# tokens. In a small vocabulary that would hardly be a layer.
_CUT_SHARE, _LEAST_USE, _SMALLEST_VOCABULARY, _COUNTED_SAMPLES = 1 / 24, 0.35, 4096, 8
_SUFFIX = "_frequent"


@dataclass(frozen=True)
class Split:
    """A model that computes the same, and its matmul for the frequent tokens."""

    model: ir.Model
    frequent: str


def split_frequent_tokens(
    model: ir.Model, samples: Samples, alike: Callable[[str, str], bool]
) -> Split | None:
    """None if the model predicts no tokens, or if the first ones are not the samples' usual ones.

    `alike` says whether the recipe treats two nodes the same, as both halves have to be.
    """
    editor = Editor(model.clone())
    nodes = {str(node.name): node for node in editor.model.graph}
    layers = [one for one in find_layers(editor.model) if nodes.keys() >= set(one.nodes)]
    head = next((one for one in layers if _is_head(one, layers, nodes)), None)
    if head is None or not all(alike(name, name + _SUFFIX) for name in head.nodes):
        return None
    count = round(head.columns * _CUT_SHARE)
    if not _mostly_below(count, samples):
        return None
    if head.table:
        _split_table(editor, nodes[head.table.node], head.table, count)
    return Split(editor.model, _split_matmul(editor, nodes[head.name], head.weights[0], count))


def _is_head(layer: Layer, layers: list[Layer], nodes: dict[str, ir.Node]) -> bool:
    if layer.op != "MatMul" or not layer.is_matmul or len(layer.weights) > 1:
        return False
    result = nodes[layer.name].outputs[0]
    cast = only_reader(result, "Cast")
    return (
        (cast.outputs[0] if cast else result).is_graph_output()
        and layer.columns >= _SMALLEST_VOCABULARY
        and layer not in sharing_layers(layers)
        and bool(
            layer.table or any(one.is_table and one.columns == layer.columns for one in layers)
        )
    )


def _mostly_below(count: int, samples: Samples) -> bool:
    """Tokens are the integer input with the most distinct values."""
    feeds = [sample.feed for sample in samples.first(_COUNTED_SAMPLES)]
    names = [name for name, array in feeds[0].items() if array.dtype.kind in "iu"]
    inputs = (np.concatenate([feed[name].ravel() for feed in feeds]) for name in names)
    tokens = max(inputs, key=lambda one: len(np.unique(one)), default=np.zeros(0))
    return bool(tokens.size and np.mean(tokens < count) >= _LEAST_USE)


def _halves(editor: Editor, weight: Weight, count: int) -> list[ir.Value]:
    halves = []
    for name, array in zip(
        (_SUFFIX, "_rare"), np.split(weight.stored, [count], weight.order[-1]), strict=True
    ):
        halves.append(ir.Value(name=editor.fresh(f"{weight.node}{name}_weight")))
        kept = spilled(np.ascontiguousarray(array))
        editor.store(halves[-1], ir.tensor(kept) if kept.dtype == np.float32 else Widened(kept))
    return halves


def _split_matmul(editor: Editor, node: ir.Node, weight: Weight, count: int) -> str:
    frequent, rare = _halves(editor, weight, count)
    # Matmuls that read the very same tensor would be one layer, and take one form.
    own_input = editor.add(node, "Identity", [source(node)])
    own_input.type, own_input.shape = source(node).type, source(node).shape
    parts = [
        editor.add(node, "MatMul", [own_input, frequent]),
        editor.add(node, "MatMul", [source(node), rare]),
    ]
    editor.rewrite(node, "Concat", parts, axis=-1)
    return _name_halves(node, parts)


def _split_table(editor: Editor, node: ir.Node, weight: Weight, count: int) -> None:
    add, (frequent, rare) = partial(editor.add, node), _halves(editor, weight, count)
    zero, cut, size = (np.array(one, np.int64) for one in (0, count, weight.shape[1]))
    ids = add("Cast", [source(node, 1)], to=int(ir.DataType.INT64))
    ids = add("Where", [add("Less", [ids, zero]), add("Add", [ids, size]), ids])
    is_frequent = add("Less", [ids, cut])
    parts = [
        add("Gather", [frequent, add("Where", [is_frequent, ids, zero])]),
        add("Gather", [rare, add("Where", [is_frequent, zero, add("Sub", [ids, cut])])]),
    ]
    editor.rewrite(
        node, "Where", [add("Unsqueeze", [is_frequent, np.array([-1], np.int64)]), *parts]
    )
    _name_halves(node, parts)


def _name_halves(joining: ir.Node, parts: list[ir.Value]) -> str:
    """The rare tokens' node takes over the name, so that rules and reports still find it."""
    name = str(joining.name)
    joining.name = f"{name}_joined"
    for part, own in zip(parts, (name + _SUFFIX, name), strict=True):
        node, part.type = part.producer(), ir.TensorType(ir.DataType.FLOAT)
        assert node is not None
        node.name = own
    return name + _SUFFIX
