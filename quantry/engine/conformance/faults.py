"""The known faults of runtimes, each with the smallest case that shows it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.conformance.cases import Case, on_reference
from quantry.engine.twins.twin import float_twin


@dataclass(frozen=True)
class Fault:
    name: str
    devices: tuple[str, ...]
    description: str
    affects: Callable[[ir.Node], bool]
    """Asked of each operator, and answered for its whole QDQ group."""
    graph: str
    """In ONNX's text form, at opset 21."""
    inputs: Mapping[str, Any]
    exact: bool = False

    def smallest_case(self, scratch: Path) -> Case:
        model = ir.from_onnx_text(f'<ir_version: 10, opset_import: ["" : 21]> {self.graph}')
        feed = {
            value.name: np.array(self.inputs[value.name], value.dtype.numpy())
            for value in model.graph.inputs
            if value.name and value.dtype
        }
        golden = on_reference(float_twin(model), feed, scratch)
        operators = sorted({node.op_type for node in model.graph})
        operand_type = next(iter(golden.values())).dtype.name
        group = None if self.exact else "small-graph"
        return Case(self.name, None, operators, operand_type, group, model, feed, golden)


FAULTS: Sequence[Fault] = ()
