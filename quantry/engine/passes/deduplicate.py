"""Storing equal weights once."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import stored_constant
from quantry.engine.graph.lazy_weights import stored_array

_SMALLEST = 1024
"""The fewest elements worth comparing. It is a judgement: sharing less saves under 1 kB in int8."""


def deduplicate(editor: Editor) -> None:
    """Store equal matrices once. Equal vectors stay apart, since biases get scales of their own."""
    alike: dict[Hashable, list[ir.Value]] = defaultdict(list)
    for value in list(editor.model.graph.initializers.values()):
        tensor = value.const_value
        if tensor is None or value.is_graph_output() or tensor.dtype == ir.DataType.STRING:
            continue
        if tensor.size < _SMALLEST or sum(size != 1 for size in tensor.shape) < 2:
            continue
        # A sample tells nearly all weights apart without reading them whole.
        array = stored_array(tensor)
        sample = array.flat[np.linspace(0, array.size - 1, 64).astype(np.int64)]
        candidates = alike[tensor.dtype, array.dtype, array.shape, sample.tobytes()]
        for earlier in candidates:
            if np.array_equal(np.asarray(stored_constant(earlier)), array):
                value.replace_all_uses_with(earlier)
                editor.release(value)
                break
        else:
            candidates.append(value)
