"""Which kernel runs each quantized layer, once ONNX Runtime has optimised the graph.

A QDQ group that misses one of the runtime's rules still runs, silently, in float.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx_ir as ir
import onnxruntime as ort

from quantry.catalog.forms import INTEGER_FORMS
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.graph.maps import read_model
from quantry.schemas.report import Layer

INTEGER_KERNELS = frozenset(
    {"QLinearConv", "QLinearMatMul", "QGemm", "MatMulInteger", "MatMulIntegerToFloat"}
    | {"DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}
)

_PACKING = ("MatMul", "Gemm", "Conv", "LSTM")


@dataclass(frozen=True)
class LoadedGraph:
    """What the runtime made of a model."""

    kernels: Mapping[str, str]
    """The operator that runs each weighted node."""
    bytes: int


def as_loaded(path: Path, weights: Mapping[str, str], scratch: Path) -> LoadedGraph:
    """Have the runtime load a model. `weights` names the initializer of each weighted node."""
    with TemporaryDirectory(dir=scratch) as folder:
        options = ort.SessionOptions()
        # The last level only changes layouts.
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(Path(folder, "optimised.onnx"))
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "weights"
        )
        CpuSession(path, options=options)
        optimised = read_model(options.optimized_model_filepath)

    return LoadedGraph(_kernels(optimised, weights), _weight_bytes(optimised))


def _weight_bytes(optimised: ir.Model) -> int:
    """Each kernel that multiplies packs a copy of its own, so a tied table is there twice."""
    total = 0
    for value in (value for graph in optimised.graphs() for value in graph.initializers.values()):
        packing = [any(word in one.op_type for word in _PACKING) for one in value.consumers()]
        copies = sum(packing) + (not all(packing))
        total += copies * (0 if value.const_value is None else value.const_value.nbytes)
    return total


def _kernels(optimised: ir.Model, weights: Mapping[str, str]) -> dict[str, str]:
    """Find each node's kernel by the initializer that it reads, since optimising renames nodes."""
    nodes = list(optimised.graph.all_nodes())
    readers: dict[str | None, list[ir.Node]] = {}
    for node in nodes:
        for value in filter(None, node.inputs):
            through = node.successors() if node.op_type == "DequantizeLinear" else [node]
            readers.setdefault(value.name, []).extend(through)
    named = {node.name: node for node in nodes}
    kernels = {}
    for name, stored in weights.items():
        found = readers.get(stored) or ([named[name]] if name in named else [])
        own = [node for node in found if node.name == name] or found
        if own:
            kernels[name] = min((node.op_type for node in own), key=INTEGER_KERNELS.__contains__)
    return kernels


def not_integer(rows: Sequence[Layer]) -> list[str]:
    """The layers that were meant to compute in integers, and that the runtime runs in float."""
    meant = (row for row in rows if row.form in INTEGER_FORMS and row.kernel)
    return [row.name for row in meant if row.kernel not in INTEGER_KERNELS]
