"""Outputs that are maps, as from scikit-learn's `ZipMap`: the graph library has no such type.

In memory such an output has no type, which runtimes then infer, and a note of the declared one.
"""

from pathlib import Path

import onnx
import onnx_ir as ir

_NOTE = "quantry.declared_type"


def read_model(path: str | Path) -> ir.Model:
    """Load a model as `ir.load` does, even if some of its outputs are maps."""
    proto = onnx.load(path, format="protobuf", load_external_data=False)
    hide_map_types(proto.graph)
    model = ir.serde.deserialize_model(proto)
    ir.external_data.set_base_dir(model.graph, Path(path).parent)
    return model


def hide_map_types(graph: onnx.GraphProto) -> None:
    """Replace the type of each output that holds maps by a note of that type."""
    for value in graph.output:
        if holds_maps(value.type):
            value.metadata_props.add(key=_NOTE, value=value.type.SerializeToString().hex())
    for value in (*graph.output, *graph.value_info):
        if holds_maps(value.type):
            value.ClearField("type")


def restore_map_types(model: ir.Model, path: Path) -> None:
    """Write the hidden types of map outputs into the file that the model was just saved to."""
    if not any(_NOTE in value.metadata_props for value in model.graph.outputs):
        return
    proto = onnx.ModelProto.FromString(path.read_bytes())
    for value in proto.graph.output:
        for note in [entry for entry in value.metadata_props if entry.key == _NOTE]:
            value.type.ParseFromString(bytes.fromhex(note.value))
            value.metadata_props.remove(note)
    path.write_bytes(proto.SerializeToString())


def holds_maps(kind: onnx.TypeProto) -> bool:
    """Whether a type is a map or a sequence of maps."""
    return any(each.HasField("map_type") for each in (kind, kind.sequence_type.elem_type))
