"""What each runtime accepts. Targets contradict each other, so a target is a value."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from quantry.catalog.forms import BINARY_FORMS, FORMS, Form
from quantry.catalog.runtimes import NEWEST, RELEASES, number, release_for

Symmetry = Literal["asymmetric", "symmetric", "symmetric-uint8", "power-of-two"]
BlockSize = Literal[16, 32, 64, 128, 256]

Placement = Literal["regions", "inputs", "everywhere"]
"""Where QDQ goes: on chains of operators that have integer kernels; on the inputs of weighted
operators and on residual branches only; or on every operator."""

Fault = Literal[
    "rounds-float-layers",
    "pool-counts-overhang",
    "fused-products",
    "pool-pads-with-code-0",
    "global-pool-of-one-axis",
    "tiny-pool",
    "shared-square-weight",
    "transposed-pointwise",
    "refuses-other-groups",
    "rounds-multipliers",
]
"""The runtime bugs that models for a target work around. docs/targets.md has each."""


@dataclass(frozen=True)
class Target:
    """A runtime, or a kind of hardware, that a model can be made for."""

    name: str
    description: str
    forms: frozenset[Form]
    """The forms that it runs. `float` is missing where every operator must be quantized."""
    device: str | None = None
    """The device that runs it. Where there is none, it is simulated on the CPU."""
    placement: Placement = "regions"
    symmetries: tuple[Symmetry, ...] = (
        "asymmetric",
        "symmetric",
        "symmetric-uint8",
        "power-of-two",
    )
    """The first is the default."""
    block_sizes: tuple[BlockSize, ...] = (32, 16, 64, 128, 256)
    """The first is the default."""
    per_channel: frozenset[str] = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
    """Operators whose static weights may have a scale for each output channel."""
    blocks_for_matmuls_only: bool = False
    whole_blocks: bool = True
    """The block size must divide a weight's inputs."""
    float_operators: frozenset[str] = frozenset()
    """Operators of the table for which it has no sound integer kernel."""
    float_weights: frozenset[str] = frozenset()
    """Operators whose weights it takes only as plain constants."""
    integer_bias: bool = True
    unsigned_only: bool = False
    """Symmetric activations are stored unsigned, around the middle code."""
    float_matmuls: bool = True
    """An integer Gemm or MatMul can give float results."""
    pair_safe: bool = False
    """It may run on x86 without VNNI, which adds pairs of 8-bit products in a saturating int16."""
    contrib: bool = False
    """It has ONNX Runtime's `com.microsoft` operators."""
    on_onnxruntime_cpu: bool = False
    """ONNX Runtime's CPU kernels are what runs it in the end."""
    fuses_elementwise: bool = False
    """It compiles neighbouring element-wise operators into one pass."""
    concat_shares_parameters: bool = False
    fixed_outputs: Mapping[tuple[str, int], tuple[float, int]] = field(default_factory=dict)
    """Scale and zero point that an operator's output must have, by operator and bits."""
    forbidden_operators: frozenset[str] = frozenset()
    static_shapes: bool = False
    faults: frozenset[Fault] = frozenset()
    needs_its_forms: bool = False
    """It has little or no float arithmetic, so a result is handed out even if it is no smaller."""
    quantized_operators: frozenset[str] | None = None
    """It takes QDQ only around these operators, and a MatMul of two axes. None is for any."""
    gathers_blocks: bool = False
    """It cannot unpack a table's rows by standard operators, and has one of its own for that."""
    compiler: str | None = None
    """The module of a compiler that can build its models with no hardware."""
    architectures: tuple[str, ...] = ()
    """A device with another kind of processor can only simulate it."""
    runtime: str | None = None
    """The oldest release of ONNX Runtime that has to run the model, if the recipe names one."""

    def on_runtime(self, version: str | None) -> "Target":
        """The target as that release of ONNX Runtime has it."""
        if version is None:
            return self
        release = release_for(version)
        forms = (one for one in self.forms if number(FORMS[one].least_runtime) <= number(release))
        return replace(self, forms=frozenset(forms), runtime=release)

    @property
    def newest_opset(self) -> int:
        """The newest opset that its runtime loads."""
        return RELEASES[self.runtime or NEWEST].opset

    @property
    def symmetric_only(self) -> bool:
        """Whether every zero point has to be 0."""
        return "asymmetric" not in self.symmetries


_CPU = Target(
    name="cpu",
    description="ONNX Runtime on a CPU, with weights that are safe without VNNI",
    device="cpu",
    forms=frozenset(FORMS) - {"fp8"},
    on_onnxruntime_cpu=True,
    whole_blocks=False,
    float_operators=frozenset({"ConvTranspose"}),
    pair_safe=True,
    contrib=True,
    faults=frozenset({"rounds-float-layers", "pool-counts-overhang"}),
)

TARGETS: Mapping[str, Target] = {
    target.name: target
    for target in (
        _CPU,
        replace(
            _CPU,
            name="cpu-vnni",
            description="ONNX Runtime on x86 with VNNI, or on Arm: full-range weights",
            pair_safe=False,
        ),
        replace(
            _CPU,
            name="arm",
            description="ONNX Runtime on a 64-bit Arm processor: full-range weights",
            pair_safe=False,
            architectures=("aarch64", "arm64"),
        ),
        replace(
            _CPU,
            name="web",
            description="ONNX Runtime Web, in WebAssembly",
            device="web",
            forms=_CPU.forms.difference(BINARY_FORMS, ["fp16"]),
        ),
        Target(
            name="openvino",
            description="OpenVINO on a CPU: standard QDQ",
            device="openvino",
            forms=frozenset(
                {
                    *("float", "static", "per-token", "per-token-outliers", "w8", "w4", "fp16"),
                    *("int8-rows", "w8-folded", "w16-folded", "fp16-folded"),
                }
            ),
            float_operators=frozenset({"OneHot"}),
            float_weights=frozenset({"RNN", "GRU", "LSTM"}),
            pair_safe=True,
            fuses_elementwise=True,
            concat_shares_parameters=True,
            faults=frozenset(
                {
                    *("fused-products", "shared-square-weight", "transposed-pointwise"),
                    *("pool-pads-with-code-0", "global-pool-of-one-axis", "tiny-pool"),
                }
            ),
        ),
        Target(
            name="cuda",
            description="ONNX Runtime's CUDA provider, which fuses no int8 QDQ",
            device="cuda",
            forms=frozenset({"float", "fp16", "w8", "w4"}),
            whole_blocks=False,
            contrib=True,
            gathers_blocks=True,
        ),
        Target(
            name="tensorrt",
            description="NVIDIA TensorRT: explicit, symmetric quantization",
            device="tensorrt",
            forms=frozenset({"float", "static", "fp8", "w4", "fp16"}),
            placement="inputs",
            symmetries=("symmetric", "power-of-two"),
            block_sizes=(64, 128),
            blocks_for_matmuls_only=True,
            integer_bias=False,
            compiler="tensorrt_rtx_bindings",
        ),
        Target(
            name="qnn",
            description="Qualcomm's NPU, through ONNX Runtime's QNN provider",
            device="qnn",
            forms=frozenset({"static", "int16"}),
            static_shapes=True,
            needs_its_forms=True,
            placement="everywhere",
            unsigned_only=True,
            float_matmuls=False,
            per_channel=frozenset({"Conv", "ConvTranspose"}),
            fixed_outputs={
                ("Sigmoid", 16): (1 / 65536, 0),
                ("HardSigmoid", 16): (1 / 65536, 0),
                ("Tanh", 16): (1 / 32768, 32768),
            },
            forbidden_operators=frozenset({"If", "Loop", "GRU"}),
            faults=frozenset({"rounds-float-layers", "rounds-multipliers"}),
        ),
        Target(
            name="nnapi",
            description="Android's NNAPI, through ONNX Runtime's NNAPI provider",
            forms=frozenset({"float", "static"}),
            unsigned_only=True,
            float_matmuls=False,
            per_channel=frozenset({"Conv"}),
            float_operators=frozenset({"ConvTranspose"}),
            fixed_outputs={("Softmax", 8): (1 / 256, 0)},
            static_shapes=True,
            needs_its_forms=True,
            quantized_operators=frozenset(
                {
                    *("Conv", "Gemm", "MatMul", "Add", "Mul", "Softmax", "Concat"),
                    *("Resize", "Transpose", "Reshape"),
                }
            ),
            faults=frozenset({"refuses-other-groups"}),
        ),
    )
}

if TYPE_CHECKING:
    TargetName = str
else:
    TargetName = Literal[tuple(TARGETS)]
