"""This machine's processor, as its operating system describes it."""

from __future__ import annotations

import platform
import subprocess
from pathlib import Path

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


def identify_processor() -> tuple[str | None, list[str]]:
    """The processor's name, and those of its instruction sets that matter to quantization."""
    name: str | None = None
    flags: set[str] = set()
    if platform.system() == "Linux":
        name, flags = parse_cpuinfo(Path("/proc/cpuinfo").read_text())
    elif platform.system() == "Darwin":
        command = ["/usr/sbin/sysctl", "machdep.cpu", "hw.optional"]
        name, flags = parse_sysctl(subprocess.run(command, capture_output=True, text=True).stdout)
    return name, [flag for flag in _FLAGS if flag in flags]


def parse_cpuinfo(text: str) -> tuple[str | None, set[str]]:
    """The processor's name and flags. On Arm, Linux gives numbers for a name."""
    fields = _fields(text)
    name = fields.get("model name")
    if name is None and "CPU part" in fields:
        name = f"Arm, implementer {fields.get('CPU implementer')}, part {fields['CPU part']}"
    return name, set(fields.get("flags", fields.get("Features", "")).split())


def parse_sysctl(text: str) -> tuple[str | None, set[str]]:
    """The processor's name and flags, from the output of macOS's `sysctl`."""
    fields = _fields(text)
    present = [
        key.rpartition(".")[2].lower()
        for key, value in fields.items()
        if key.startswith("hw.optional.") and value == "1"
    ]
    flags = {_MACOS_FLAGS.get(flag, flag.replace("feat_", "", 1)) for flag in present}
    return fields.get("machdep.cpu.brand_string"), flags


def _fields(text: str) -> dict[str, str]:
    lines = (line.partition(":") for line in text.splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}
