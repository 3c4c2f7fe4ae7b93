"""Raising a model's opset in place.

Most versions of an operator only admit more types or options. `_CHANGES` lists the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
import onnx_ir as ir

from quantry.engine.graph.editor import Editor, set_attributes
from quantry.engine.graph.inspect import attribute, constant, operand, rank, source
from quantry.engine.graph.shapes import infer_shapes

_OLDEST = 7  # ONNX Runtime runs nothing older.


def raise_opset(editor: Editor, version: int) -> None:
    """Convert the model as far towards opset `version` as its operators allow, and never down."""
    model = editor.model
    if _OLDEST <= model.opset_imports.setdefault("", version) < version:
        present = {node.op_type for node in editor.nodes()}
        if editor.opset < 13 or "GroupNormalization" in present:
            infer_shapes(model)  # Some conversions depend on a rank, a size or a type.
        for step in range(editor.opset + 1, version + 1):
            changes = [change for change in _CHANGES if change.version == step]
            work = [(change, node) for change in changes for node in editor.nodes(*change.op_types)]
            if any(change.impossible(node) for change, node in work):
                break
            for change, node in work:
                change.adapt(editor, node)
            model.opset_imports[""] = step
        for node in editor.nodes():
            node.version = None
    reached = onnx.helper.make_opsetid("", editor.opset)
    model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for([reached], True))


def changes_meaning(op_type: str, version: int) -> bool:
    """Whether a node of this operator has to be written differently from this opset on."""
    return any(one.version == version and op_type in one.op_types for one in _CHANGES)


def _to_inputs(editor: Editor, node: ir.Node, names: tuple[str, ...]) -> None:
    """Turn these attributes into the inputs after the first, in this order."""
    for index, name in enumerate(names, 1):
        if name in node.attributes:
            array = np.asarray(node.attributes.pop(name).value)
            if array.dtype.kind == "f" and array.size:
                like_data = name in ("min", "max", "value") and source(node).dtype
                array = array.astype(like_data.numpy() if like_data else np.float32)
            else:
                array = array.astype(np.int64).reshape(-1)
            editor.set_input(node, index, array)


def _moved(*names: str) -> Callable[[Editor, ir.Node], None]:
    return partial(_to_inputs, names=names)


def _drop_spatial(_: Editor, node: ir.Node) -> None:
    node.attributes.pop("spatial", None)


def _rename(_: Editor, node: ir.Node) -> None:
    node.op_type = {"Upsample": "Resize", "Scatter": "ScatterElements"}[node.op_type]


def _resize_with_roi(editor: Editor, node: ir.Node) -> None:
    scales, mode = constant(node.inputs[1]), attribute(node, "mode", "nearest")
    shrinks = scales is not None and bool((scales < 1).any())
    editor.rewrite(
        node,
        "Resize",
        [source(node), np.zeros(0, np.float32), node.inputs[1]],
        mode="linear" if mode == "bilinear" else mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="ceil" if shrinks else "floor",
    )


def _resize_with_blanks(editor: Editor, node: ir.Node) -> None:
    for index in (1, 2):
        if (array := constant(operand(node, index))) is not None and array.size == 0:
            editor.set_input(node, index, None)
    if attribute(node, "coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        # floor((x + 0.5) / scale) is (x + 0.5) / scale - 0.5 rounded half up.
        set_attributes(
            node, coordinate_transformation_mode="half_pixel", nearest_mode="round_prefer_ceil"
        )


def _lost_resize_mode(node: ir.Node) -> bool:
    mode = attribute(node, "mode", "nearest"), attribute(node, "nearest_mode")
    dropped = attribute(node, "coordinate_transformation_mode") == "tf_half_pixel_for_nn"
    return bool(dropped and mode != ("nearest", "floor"))


def _softmax_on_one_axis(editor: Editor, node: ir.Node) -> None:
    """Keep the meaning before opset 13, where Softmax runs over `axis` and all axes after it."""
    data, axis = source(node), attribute(node, "axis", 1)
    if axis in (-1, (rank(data) or 0) - 1):
        set_attributes(node, axis=-1)
        return
    rows = editor.add(node, "Flatten", [data], axis=axis)
    result = editor.add(node, node.op_type, [rows], axis=-1)
    shape = editor.add(node, "Shape", [data])
    original = result.producer()
    assert original is not None
    original.name, node.name = node.name, original.name
    editor.rewrite(node, "Reshape", [result, shape])


def _roi_align_corners(_: Editor, node: ir.Node) -> None:
    set_attributes(node, coordinate_transformation_mode="output_half_pixel")


def _count_outputs(_: Editor, node: ir.Node) -> None:
    if operand(node, 1) is None:
        set_attributes(node, num_outputs=len(node.outputs))


def _dft_axis(editor: Editor, node: ir.Node) -> None:
    editor.set_input(node, 2, np.array(attribute(node, "axis", 1), np.int64))
    node.attributes.pop("axis", None)


def _grid_sample_mode(_: Editor, node: ir.Node) -> None:
    set_attributes(node, mode=attribute(node, "mode", "bilinear").removeprefix("bi"))


def _group_size(node: ir.Node) -> int | None:
    shape = source(node).shape
    if shape is None or not isinstance(channels := shape[1], int):
        return None
    return channels // int(attribute(node, "num_groups"))


def _scale_per_channel(editor: Editor, node: ir.Node) -> None:
    groups = np.repeat(np.arange(attribute(node, "num_groups")), _group_size(node) or 1)
    for index in (1, 2):
        editor.set_input(node, index, editor.add(node, "Gather", [node.inputs[index], groups]))


def _unchanged(_: Editor, __: ir.Node) -> None:
    pass


@dataclass(frozen=True)
class _Change:
    version: int
    op_types: tuple[str, ...]
    adapt: Callable[[Editor, ir.Node], None]
    impossible: Callable[[ir.Node], bool] = lambda _: False


_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
_CHANGES = (
    _Change(9, ("BatchNormalization",), _drop_spatial, lambda n: attribute(n, "spatial") == 0),
    _Change(9, ("Scan",), _unchanged, lambda _: True),
    _Change(9, ("Upsample",), _moved("scales")),
    _Change(10, ("Upsample",), _rename),
    _Change(10, ("Slice",), _moved("starts", "ends", "axes")),
    _Change(10, ("TopK",), _moved("k")),
    _Change(11, ("Clip",), _moved("min", "max")),
    _Change(11, ("Pad",), _moved("pads", "value")),
    _Change(11, ("Resize",), _resize_with_roi),
    _Change(11, ("Scatter",), _rename),
    _Change(12, ("Dropout",), _moved("ratio")),
    _Change(13, ("ReduceSum", "Squeeze", "Unsqueeze"), _moved("axes")),
    _Change(13, ("Split",), _moved("split")),
    _Change(13, ("Resize",), _resize_with_blanks, _lost_resize_mode),
    _Change(13, ("Hardmax", "LogSoftmax", "Softmax"), _softmax_on_one_axis),
    _Change(14, ("BatchNormalization",), _unchanged, lambda n: len(n.outputs) > 1),
    _Change(16, ("RoiAlign",), _roi_align_corners),
    _Change(18, tuple(f"Reduce{kind}" for kind in _REDUCTIONS), _moved("axes")),
    _Change(18, ("Split",), _count_outputs),
    _Change(20, ("DFT",), _dft_axis),
    _Change(20, ("GridSample",), _grid_sample_mode),
    _Change(21, ("GroupNormalization",), _scale_per_channel, lambda n: _group_size(n) is None),
)
