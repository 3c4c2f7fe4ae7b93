"""Running and timing finished models on one device, in the name of a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnxruntime as ort

from quantry.catalog.targets import Target
from quantry.engine.devices.cpu import CpuSession, saturates
from quantry.engine.devices.interface import DeviceBackend, DeviceSession
from quantry.engine.devices.registry import get_device
from quantry.engine.evaluation.benchmark import race
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.graph.inspect import all_nodes, attribute, is_op
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.measurements import Latency


def choose_devices(asked: Sequence[str], target: Target) -> list[str]:
    """Those asked for, each shown to work; else the target's own if it is here; else the CPU."""
    if asked:
        return [get_device(name).name for name in dict.fromkeys(asked)]
    try:
        return [get_device(target.device or "cpu").name]
    except InputError:
        return ["cpu"]


def device_runners(intake: JobInputs, devices: Sequence[str], packed: bool) -> list["DeviceRunner"]:
    """The first is the one that a report is about. Packed layers have a device of their own."""
    own = "bitserial" if packed else intake.target.device
    names = dict.fromkeys(["bitserial", *devices] if packed else devices)
    ordered = sorted(names, key=lambda name: name != own)
    return [DeviceRunner(intake, get_device(name), name == own) for name in ordered]


@dataclass(frozen=True)
class DeviceRunner:
    intake: JobInputs
    device: DeviceBackend
    is_targets_own: bool

    @property
    def simulated(self) -> bool:
        return not self.is_targets_own or self._needs_exact_kernels

    def open(self, path: Path, threads: int = 1) -> DeviceSession:
        """A stock session, unless the CPU stands in for a target that computes otherwise."""
        if not self.simulated or self.device.name != "cpu":
            return self.device.open(path, threads)
        options = ort.SessionOptions()
        # By default a product with weights in QDQ has its input rounded to 8 bits.
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
        if self._needs_exact_kernels:
            options.add_session_config_entry("session.x64quantprecision", "1")
        if self._may_miscompute_a_pool:
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        return CpuSession(path, threads, options)

    def race(
        self, paths: Sequence[Path], seconds: float, opened: DeviceSession | None = None
    ) -> list[Latency]:
        """Against the float model on this device. `opened` is the only path's session."""
        feed, threads = self.intake.benchmark_feed, self.intake.recipe.benchmark.threads
        if feed is None or self._reference is None:
            return []
        sessions = [opened] if opened and threads == 1 else [self.open(p, threads) for p in paths]
        inline = self.device.name == "cpu" and threads == 1
        return race([self._reference, *sessions], feed, seconds, threads, inline)[1:]

    @cached_property
    def _reference(self) -> DeviceSession | None:
        """A device may refuse the float model, for its local functions say, and run the result."""
        intake = self.intake
        if self.device.name in ("cpu", "bitserial"):
            return intake.reference
        try:
            return self.device.open(intake.upload.path, intake.recipe.benchmark.threads)
        except RuntimeRefusal as refusal:
            intake.context.warn(
                "not_timed",
                f"There is no latency: device {self.device.name} refuses the float model. "
                f"{refusal.message}",
            )
            return None

    @cached_property
    def _may_miscompute_a_pool(self) -> bool:
        """Only models for ONNX Runtime itself avoid its fault, and only its integers have it."""
        return "pool-counts-overhang" not in self.intake.target.faults and any(
            is_op(node, "AveragePool") and attribute(node, "ceil_mode")
            for node in all_nodes(self.intake.upload.model)
        )

    @cached_property
    def _needs_exact_kernels(self) -> bool:
        return self.device.name == "cpu" and not self.intake.target.pair_safe and saturates()
