"""Writing a model to disk."""

from pathlib import Path

import onnx_ir as ir

from quantry.engine.graph.maps import restore_map_types

# A protobuf holds 2 GiB, and the graph needs some of that.
_LARGEST_INLINE = (1 << 31) - (1 << 26)
_SMALLEST_EXTERNAL = 1024


def save_model(model: ir.Model, path: Path, external: bool) -> int:
    """Write a model and return its size in bytes.

    The weights go beside it, as PATH.data, if `external` asks for that or they exceed 2 GiB.
    """
    data = path.with_name(f"{path.name}.data")
    constants = [value for graph in model.graphs() for value in graph.initializers.values()]
    sizes = [value.const_value.nbytes for value in constants if value.const_value is not None]
    if (external and max(sizes, default=0) > _SMALLEST_EXTERNAL) or sum(sizes) > _LARGEST_INLINE:
        ir.save(model, path, "protobuf", data.name, _SMALLEST_EXTERNAL)
        restore_map_types(model, path)
        return path.stat().st_size + data.stat().st_size
    for value in constants:  # or the file would point at the upload's
        if isinstance(value.const_value, ir.ExternalTensor):
            value.const_value = ir.tensor(value.const_value.numpy(), name=value.name)
    ir.save(model, path, "protobuf")
    restore_map_types(model, path)
    return path.stat().st_size
