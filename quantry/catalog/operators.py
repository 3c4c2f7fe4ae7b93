"""What each operator means to the quantizer. One that is absent stays in float."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from quantry.catalog.forms import (
    BINARY_FORMS,
    DYNAMIC_FORMS,
    STATIC_FORMS,
    Form,
    forms_of,
    forms_where,
)

Range = Literal["observed", "input", "shared"]
"""How an output's range arises: from the profile; from the input, whose values it only moves;
or from the profile, and handed back to the inputs."""


@dataclass(frozen=True)
class Operator:
    """How one operator type is quantized."""

    data: tuple[int, ...] | None = (0,)
    """The inputs that carry activations; None for all of them."""
    weights: tuple[int, ...] = ()
    bias: int | None = None
    channel_axis: int | None = None
    """The axis of the activations along which the weights mix channels."""
    forms: tuple[Form, ...] = ()
    """What its weights can become."""
    range: Range = "observed"
    backward: bool = False
    """It hands its output's parameters to its inputs."""
    absorbs: tuple[str, ...] = ()
    """Activations that vanish into its output's range."""
    integer_kernel: bool = True
    float_output: bool = False
    """Its integer kernel can give float results."""
    keeps_channel_scale: bool = False
    """Scaling a channel of its data by a positive factor scales that of its output alike."""


_STORED = forms_of("folded", "blocks", "floats")
_FLOAT8 = forms_of("float8")
_CALIBRATED = (*STATIC_FORMS, *_STORED)
# ONNX Runtime's integer LSTM takes one range for its whole input, as that input is.
_PLAIN_DYNAMIC = forms_where(
    lambda row: row.family == "dynamic" and not (row.per_token or row.outliers or row.mixed)
)
_CLAMPS = ("Relu", "Clip")

_CONV = Operator(weights=(1,), bias=2, channel_axis=1, forms=_CALIBRATED, absorbs=_CLAMPS)
_MATMUL = replace(
    _CONV,
    channel_axis=-1,
    forms=(*DYNAMIC_FORMS, *_CALIBRATED, *_FLOAT8, *BINARY_FORMS),
    float_output=True,
)
_RECURRENT = Operator(weights=(1, 2), forms=_STORED, integer_kernel=False)
_MOVE = Operator(range="input")
_POOL = Operator(keeps_channel_scale=True)

OPERATORS: Mapping[str, Operator] = {
    "Conv": replace(_CONV, forms=(*_CALIBRATED, *_FLOAT8, *BINARY_FORMS)),
    "ConvTranspose": _CONV,
    "Gemm": _MATMUL,
    "MatMul": replace(_MATMUL, weights=(1, 0), bias=None),
    "Einsum": Operator(weights=(1, 0), forms=_STORED, integer_kernel=False),
    "LSTM": replace(_RECURRENT, forms=(*_PLAIN_DYNAMIC, *_STORED)),
    "GRU": _RECURRENT,
    "RNN": _RECURRENT,
    "Gather": replace(_MOVE, weights=(0,), forms=(*forms_of("rows"), *_STORED)),
    # Any other large constant is put behind an Identity, which makes it a layer.
    "Identity": replace(_MOVE, weights=(0,), forms=forms_of("folded", "floats")),
    "Add": Operator(data=(0, 1), absorbs=_CLAMPS, keeps_channel_scale=True),
    "Mul": Operator(data=(0, 1), absorbs=_CLAMPS),
    "Where": Operator(data=(1, 2)),
    "AveragePool": _POOL,
    "GlobalAveragePool": _POOL,
    "LeakyRelu": Operator(keeps_channel_scale=True),
    "Sigmoid": Operator(),
    "Softmax": Operator(),
    "Concat": Operator(data=None, range="shared", backward=True, absorbs=_CLAMPS),
    "Pad": Operator(data=(0, 2), range="shared", backward=True),
    "OneHot": Operator(data=(2,), range="shared", backward=True, integer_kernel=False),
    "Reshape": replace(_MOVE, backward=True),
    "Transpose": replace(_MOVE, backward=True),
    "Flatten": _MOVE,
    "Squeeze": _MOVE,
    "Unsqueeze": _MOVE,
    "Slice": _MOVE,
    "Split": _MOVE,
    "Expand": _MOVE,
    "Tile": _MOVE,
    "DepthToSpace": _MOVE,
    "TopK": _MOVE,
    "MaxPool": replace(_MOVE, keeps_channel_scale=True),
    "Resize": replace(_MOVE, keeps_channel_scale=True),
    "Relu": Operator(integer_kernel=False, keeps_channel_scale=True),
    "Clip": Operator(integer_kernel=False),
}


@dataclass(frozen=True)
class Movement:
    """What an operator that computes nothing does with the values of its first input."""

    keeps_all: bool
    """Its output holds each of the input's values exactly once."""
    keeps_order: bool = False
    """Only the shape changes, so the flattened output equals the flattened input."""
    compares: bool = False
    """The values themselves decide which are kept, as in a maximum."""
    adds_values: bool = False
    """The output may also hold a fill value."""


_RESHAPES, _PERMUTES = Movement(keeps_all=True, keeps_order=True), Movement(keeps_all=True)
_SELECTS, _RANKS = Movement(keeps_all=False), Movement(keeps_all=False, compares=True)

MOVEMENTS: Mapping[str, Movement] = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), _RESHAPES),
    **dict.fromkeys(("Transpose", "DepthToSpace", "SpaceToDepth"), _PERMUTES),
    **dict.fromkeys(("Slice", "Split", "Gather", "Expand", "Tile"), _SELECTS),
    **dict.fromkeys(("MaxPool", "GlobalMaxPool", "TopK"), _RANKS),
    "Pad": replace(_SELECTS, adds_values=True),
}
"""The operators that only move values, whether or not they have an integer kernel."""

RESHAPING = tuple(name for name, row in MOVEMENTS.items() if row.keeps_order)
REARRANGING = tuple(name for name, row in MOVEMENTS.items() if row.keeps_all)
MOVING = tuple(name for name, row in MOVEMENTS.items() if not row.adds_values)
