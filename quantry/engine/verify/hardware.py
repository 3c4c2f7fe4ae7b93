"""What this machine's CPU is, and what it does with 8-bit products."""

import platform
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.devices.cpu import CpuSession
from quantry.schemas.measurements import Device

# As Linux spells them: x86, then Arm.
_FLAGS = (
    *("avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512_vnni", "avx_vnni", "avx_vnni_int8"),
    *("avx512_fp16", "avx512_bf16", "amx_int8"),
    *("asimd", "asimddp", "asimdhp", "i8mm", "bf16", "sve", "sve2", "sme"),
)
_MACOS_FLAGS = {
    "avx2_0": "avx2",
    "avx512vnni": "avx512_vnni",
    "neon": "asimd",
    "feat_dotprod": "asimddp",
    "feat_fp16": "asimdhp",
}
_PROBE = """
<ir_version: 8, opset_import: ["" : 17]>
probe (uint8[4, 64] x, int8[64, 16] w) => (int32[4, 16] y) { y = MatMulInteger(x, w) }
"""


def describe_cpu() -> Device:
    processor, flags = None, set[str]()
    if platform.system() == "Linux":
        processor, flags = parse_cpuinfo(Path("/proc/cpuinfo").read_text())
    elif platform.system() == "Darwin":
        command = ["/usr/sbin/sysctl", "machdep.cpu", "hw.optional"]
        processor, flags = parse_sysctl(
            subprocess.run(command, capture_output=True, text=True).stdout
        )
    return Device(
        name="cpu",
        runtime="onnxruntime",
        version=ort.__version__,
        processor=processor,
        architecture=platform.machine(),
        flags=[flag for flag in _FLAGS if flag in flags],
        saturates=saturates(),
    )


@cache
def saturates() -> bool:
    """Multiplies the largest uint8 by the largest int8, and sees whether the sum is right."""
    feed = {"x": np.full((4, 64), 255, np.uint8), "w": np.full((64, 16), 127, np.int8)}
    with tempfile.TemporaryDirectory() as folder:
        (sums,) = CpuSession.of(ir.from_onnx_text(_PROBE), Path(folder)).run(feed)
    return bool((sums != 64 * 255 * 127).any())


def parse_cpuinfo(text: str) -> tuple[str | None, set[str]]:
    """The processor's name and flags. On Arm, Linux gives numbers for a name."""
    fields = _fields(text)
    name = fields.get("model name")
    if name is None and "CPU part" in fields:
        name = f"Arm, implementer {fields.get('CPU implementer')}, part {fields['CPU part']}"
    return name, set(fields.get("flags", fields.get("Features", "")).split())


def parse_sysctl(text: str) -> tuple[str | None, set[str]]:
    fields = _fields(text)
    present = [
        key.rpartition(".")[2].lower()
        for key, value in fields.items()
        if key.startswith("hw.optional.") and value == "1"
    ]
    flags = {_MACOS_FLAGS.get(flag, flag.removeprefix("feat_")) for flag in present}
    return fields.get("machdep.cpu.brand_string"), flags


def _fields(text: str) -> dict[str, str]:
    lines = (line.partition(":") for line in text.splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}
