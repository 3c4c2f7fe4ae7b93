"""The `cpu` device."""

from pathlib import Path

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.verify.hardware import describe_cpu
from quantry.schemas import measurements


class CpuDevice:
    name = "cpu"

    def open(self, path: Path, threads: int = 1) -> CpuSession:
        return CpuSession(path, threads)

    def describe(self) -> measurements.Device:
        return describe_cpu()
