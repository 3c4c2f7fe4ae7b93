"""Writing a model to disk."""

from pathlib import Path

import onnx_ir as ir

from quantry.engine.graph.lazy_weights import stored_array
from quantry.engine.graph.maps import restore_map_types
from quantry.engine.graph.storage import save_with_external_data, smallest_external

# A protobuf holds 2 GiB, and the graph needs some of that.
_LARGEST_INLINE = (1 << 31) - (1 << 26)


def data_file(path: Path) -> Path:
    """The file beside a saved model that holds its external data, if it has any."""
    return path.with_name(f"{path.name}.data")


def save_model(model: ir.Model, path: Path, external: bool) -> int:
    """Write a model and return its size in bytes.

    The weights go beside it, as PATH.data, if `external` asks for that or they exceed 2 GiB.
    """
    data = data_file(path)
    constants = [value for graph in model.graphs() for value in graph.initializers.values()]
    sizes = [value.const_value.nbytes for value in constants if value.const_value is not None]
    too_large = sum(sizes) > _LARGEST_INLINE
    if (external and max(sizes, default=0) >= smallest_external(model)) or too_large:
        save_with_external_data(model, path, data.name)
        restore_map_types(model, path)
        return path.stat().st_size + data.stat().st_size
    for value in constants:  # or the file would point at the upload's
        if isinstance(value.const_value, ir.ExternalTensor):
            value.const_value = ir.tensor(stored_array(value.const_value), name=value.name)
    ir.save(model, path, "protobuf")
    restore_map_types(model, path)
    return path.stat().st_size
