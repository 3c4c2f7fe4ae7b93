"""What the graph says about an output's values, beyond their type."""

from collections.abc import Collection, Iterator

import onnx_ir as ir

from quantry.catalog.operators import OPERATORS
from quantry.engine.accuracy.output_spec import Origin

_CLASSIFIERS = {"LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"}
_BRANCHING = {"If", "Loop", "Scan"}
_COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal", "Sign", "Binarizer"}
_LAYERS = {op for op, row in OPERATORS.items() if row.weights} - {"Gather", "Identity"}
_MAKERS: dict[Origin, set[str]] = {
    "selection": {"NonMaxSuppression", "NonZero", "Compress", "Unique"},
    "ranking": {"TopK"},
    "label": {"ArgMax", "ArgMin", "Hardmax"} | _COMPARISONS | _CLASSIFIERS | _BRANCHING,
    "amount": {"Round", "Floor", "Ceil", "QuantizeLinear"} | _LAYERS,
}
"""The operators that make values of each kind. Where several kinds meet, the first one counts."""
_SQUASHING = {"Sigmoid", "HardSigmoid", "Softmax", "Tanh", "Exp", "Clip"} | _CLASSIFIERS


def origin_of(output: ir.Value) -> Origin:
    """Follows an output back to the operators that turn floats into its values."""
    sources = list(_sources(output, set().union(*_MAKERS.values())))
    operators = {node.op_type for value in sources if (node := value.producer())}
    for origin, makers in _MAKERS.items():
        if operators & makers:
            return origin
    floats = any(value.dtype and value.dtype.is_floating_point() for value in sources)
    return "amount" if floats else "fixed"


def is_squashed(output: ir.Value) -> bool:
    """Whether an operator such as Sigmoid lies between the output and the last layers."""
    last = _SQUASHING | _BRANCHING
    sources = (value.producer() for value in _sources(output, last | _LAYERS))
    return any(node and node.op_type in last for node in sources)


def _sources(output: ir.Value, operators: Collection[str]) -> Iterator[ir.Value]:
    """Walks back to the nearest results of these operators, and to inputs and constants."""
    seen, pending = set(), [output]
    while pending:
        value = pending.pop()
        node = value.producer()
        if node is None or node.op_type in operators:
            yield value
        elif node not in seen and node.op_type not in ("Shape", "Size"):
            seen.add(node)
            pending += [one for one in node.inputs if one is not None]
