"""The forms that a layer can take: how its weights are stored, and how it computes.

A row says what a form is. What the engine does with it is the business of the row's family, which
has one handler in `quantry.engine.forms`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from quantry.catalog.runtimes import BLOCK_BITS, OLDEST, additions, number, oldest_with

FamilyName = Literal["floats", "static", "dynamic", "rows", "folded", "blocks", "float8", "binary"]
Granularity = Literal["tensor", "token", "channel", "row", "block"]
"""What shares one scale."""


@dataclass(frozen=True)
class Numbers:
    """How a layer's weights, or its activations, are represented."""

    type: Literal["float", "int"]
    bits: int
    granularity: Granularity | None = None
    """Floats have no scale."""

    @property
    def largest(self) -> int:
        """The largest magnitude of a signed integer of so many bits, in a symmetric range."""
        return int(2 ** (self.bits - 1)) - 1


@dataclass(frozen=True)
class FormRow:
    """One way to store and compute a layer."""

    name: str
    family: FamilyName
    description: str
    weights: Numbers
    activations: Numbers
    outliers: int = 0
    """How many input channels are multiplied in float32, as in LLM.int8()."""
    mixed: int = 0
    """So many neighbouring input channels are mixed by a Hadamard matrix before they round."""
    folded: bool = False
    """The runtime turns the weights into float32 when it loads the model."""
    widened_to: str | None = None
    """No kernel takes its bits, so the runtime makes this form of it when it loads the model."""
    least_opset: int = 0
    matmul_time: float = 1.0
    """The time of a multiply-add, relative to float32, for when layers are not timed.

    The values lie between what ONNX Runtime takes on x86 CPUs with and without VNNI.
    """

    @property
    def least_runtime(self) -> str:
        """The oldest release of ONNX Runtime that runs it well."""
        kernel = FORMS[self.widened_to] if self.widened_to else self
        own = BLOCK_BITS[kernel.weights.bits] if self.family == "blocks" else OLDEST
        if self.family == "binary":  # its standard operators unpack bits by comparing bytes
            own = additions()["Greater-13 type uint8"]
        return max(own, oldest_with(opset=self.least_opset), key=number)

    @property
    def integer_arithmetic(self) -> bool:
        """Whether it is meant to run on 8-bit integer kernels."""
        return self.activations.type == "int" and self.activations.bits == 8

    @property
    def needs_no_reason(self) -> bool:
        """Whether it is as quantized as a layer gets. A report explains every other form."""
        return self.integer_arithmetic or self.family in ("rows", "binary")

    @property
    def per_token(self) -> bool:
        """Whether each token of its input has a scale of its own."""
        return self.activations.granularity == "token"

    @property
    def runs_as_float32(self) -> bool:
        """Whether the loaded layer runs exactly as the float layer does."""
        return self.folded or self.weights == FLOAT32

    def is_finer_than(self, other: "FormRow") -> bool:
        """Whether it has more bits for its weights or its activations, and fewer for neither."""
        ours, theirs = ((row.weights.bits, row.activations.bits) for row in (self, other))
        return ours != theirs and all(a >= b for a, b in zip(ours, theirs, strict=True))


FLOAT32, _FLOAT16 = Numbers("float", 32), Numbers("float", 16)
_INT8_CHANNELS = Numbers("int", 8, "channel")
_INT8_TENSOR, _INT8_TOKENS = Numbers("int", 8, "tensor"), Numbers("int", 8, "token")


def _int8(
    name: str,
    family: FamilyName,
    description: str,
    activations: Numbers,
    outliers: int = 0,
    mixed: int = 0,
) -> FormRow:
    # From opset 18 on, a reduction takes its axes as an input, which is how these are written.
    return FormRow(
        name,
        family,
        description,
        _INT8_CHANNELS,
        activations,
        outliers,
        mixed,
        least_opset=18,
        matmul_time=0.4,
    )


def _blocks(bits: int, matmul_time: float) -> FormRow:
    # Opset 21 is the first whose DequantizeLinear has blocks and 4-bit types.
    return FormRow(
        f"w{bits}",
        "blocks",
        f"{bits}-bit weights, with a scale for each block",
        Numbers("int", bits, "block"),
        FLOAT32,
        least_opset=21,
        matmul_time=matmul_time,
    )


def _widened(bits: int, kernel: FormRow) -> FormRow:
    return replace(
        kernel,
        name=f"w{bits}",
        description=f"{bits}-bit weights in the file, which run as `{kernel.name}` once loaded",
        weights=replace(kernel.weights, bits=bits),
        widened_to=kernel.name,
    )


def _binary(bits: int, matmul_time: float) -> FormRow:
    description = f"{bits}-bit activations and 1-bit weights, on bit-serial kernels"
    weights, activations = Numbers("int", 1, "channel"), Numbers("int", bits, "tensor")
    return FormRow(
        f"a{bits}w1", "binary", description, weights, activations, matmul_time=matmul_time
    )


_W8, _W4 = _blocks(8, matmul_time=0.65), _blocks(4, matmul_time=0.55)
_ROWS = (
    _int8("static", "static", "int8, with activation ranges from calibration", _INT8_TENSOR),
    _int8("dynamic", "dynamic", "int8, with the input's range taken at run time", _INT8_TENSOR),
    _int8(
        "dynamic-outliers",
        "dynamic",
        "As `dynamic`, with up to 8 outlier channels in float32",
        _INT8_TENSOR,
        outliers=8,
    ),
    _int8("per-token", "dynamic", "int8, with a range for each token at run time", _INT8_TOKENS),
    _int8(
        "per-token-outliers",
        "dynamic",
        "As `per-token`, with up to 8 outlier channels in float32",
        _INT8_TOKENS,
        outliers=8,
    ),
    _int8(
        "dynamic-hadamard",
        "dynamic",
        "As `dynamic`, with the input mixed in blocks of 16 channels",
        _INT8_TENSOR,
        mixed=16,
    ),
    _int8(
        "per-token-hadamard",
        "dynamic",
        "As `per-token`, with the input mixed in blocks of 32 channels",
        _INT8_TOKENS,
        mixed=32,
    ),
    FormRow(
        "int8-rows",
        "rows",
        "An int8 embedding table, of which only the rows that are looked up become float32",
        Numbers("int", 8, "row"),
        FLOAT32,
    ),
    FormRow(
        "w8-folded",
        "folded",
        "int8 weights in the file, which become float32 when the model is loaded",
        _INT8_CHANNELS,
        FLOAT32,
        folded=True,
    ),
    _W8,
    _widened(6, _W8),
    _widened(5, _W8),
    _W4,
    _widened(3, _W4),
    _blocks(2, matmul_time=0.5),
    FormRow(
        "int16",
        "static",
        "16-bit activations and 8-bit weights, with ranges from calibration",
        _INT8_CHANNELS,
        Numbers("int", 16, "tensor"),
        least_opset=21,  # the first whose QuantizeLinear has 16-bit types
        matmul_time=0.8,
    ),
    FormRow(
        "fp8",
        "float8",
        "8-bit floats (E4M3) for weights and activations, which need a recent NVIDIA GPU",
        Numbers("float", 8, "channel"),
        Numbers("float", 8, "tensor"),
        least_opset=21,  # the first whose QuantizeLinear can name its type
        matmul_time=0.4,
    ),
    FormRow(
        "fp16", "floats", "float16 weights and arithmetic", _FLOAT16, _FLOAT16, matmul_time=0.7
    ),
    FormRow(
        "fp16-folded",
        "floats",
        "float16 weights in the file, which become float32 when the model is loaded",
        _FLOAT16,
        FLOAT32,
        folded=True,
    ),
    FormRow(
        "w16-folded",
        "folded",
        "int16 weights in the file, which become float32 when the model is loaded",
        Numbers("int", 16, "channel"),
        FLOAT32,
        folded=True,
    ),
    FormRow("float", "floats", "float32, as uploaded", FLOAT32, FLOAT32),
    # These two times are the speed-ups of docs/benchmarks.md.
    _binary(2, matmul_time=1 / 5.8),
    _binary(1, matmul_time=1 / 9.2),
)

FORMS: Mapping[str, FormRow] = {row.name: row for row in _ROWS}
"""Where two forms do equally well, the earlier is taken."""

# pydantic, Typer and the OpenAPI description see the table's keys; mypy cannot follow that.
if TYPE_CHECKING:
    Form = str
else:
    Form = Literal[tuple(FORMS)]


def forms_where(test: Callable[[FormRow], bool]) -> tuple[Form, ...]:
    """The names of the forms whose rows pass the test, in the table's order."""
    return tuple(name for name, row in FORMS.items() if test(row))


def forms_of(*families: FamilyName) -> tuple[Form, ...]:
    """The names of the forms in these families, in the table's order."""
    return forms_where(lambda row: row.family in families)


INTEGER_FORMS = forms_where(lambda row: row.integer_arithmetic)
STATIC_FORMS = forms_of("static")
DYNAMIC_FORMS = forms_of("dynamic")
BLOCK_FORMS = forms_of("blocks")
BINARY_FORMS = forms_of("binary")
FLOAT_FORMS = forms_of("floats")
FLOAT_ONCE_LOADED = forms_where(lambda row: row.runs_as_float32)
