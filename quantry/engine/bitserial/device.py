"""The device that runs packed layers on the bit-serial kernels, and the rest on ONNX Runtime."""

from pathlib import Path

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import Runner
from quantry.schemas import measurements


class BitserialDevice:
    name = "bitserial"

    def open(self, path: Path, threads: int = 1) -> Runner:
        return CpuSession(path, threads)

    def describe(self) -> measurements.Device:
        return measurements.Device(name=self.name)
