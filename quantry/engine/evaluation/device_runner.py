"""Running and timing finished models on one device, in the name of a target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import onnxruntime as ort

from quantry.catalog.devices import BITSERIAL, CPU, DeviceRow, device_row, is_agent
from quantry.catalog.targets import Target
from quantry.engine.devices.called import CalledDevice
from quantry.engine.devices.cpu import CpuSession, saturates
from quantry.engine.devices.interface import DeviceBackend, DeviceSession
from quantry.engine.devices.registry import get_device, is_elsewhere
from quantry.engine.evaluation.benchmark import time_in_turns
from quantry.engine.evaluation.float_baseline import FloatBaseline
from quantry.engine.graph.inspect import all_nodes, attribute, is_op
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.measurements import Latency


def choose_devices(asked: Sequence[str], target: Target) -> list[str]:
    """The devices asked for, each shown to work; or else the target's own, or else the CPU."""
    if asked:
        return [get_device(name).name for name in dict.fromkeys(asked)]
    try:
        return [get_device(target.device or CPU.name).name]
    except InputError:
        return [CPU.name]


def device_runners(
    devices: Sequence[str], target: Target, baseline: FloatBaseline, packed: bool
) -> list["DeviceRunner"]:
    """A runner for each device. The first is the one that the report is about.

    A model with `packed` layers of one or two bits has a device of its own.
    """
    names = dict.fromkeys([BITSERIAL.name, *devices] if packed else devices)
    own = {name: name == BITSERIAL.name if packed else _is_own(name, target) for name in names}
    ordered = sorted(names, key=lambda name: not own[name])
    return [DeviceRunner(get_device(name), target, own[name], baseline) for name in ordered]


def _is_own(name: str, target: Target) -> bool:
    """An agent is the CPU of another machine."""
    if (CPU.name if is_agent(name) else name) != target.device:
        return False
    wanted = target.architectures
    return not wanted or str(get_device(name).describe().architecture).lower() in wanted


@dataclass(frozen=True)
class DeviceRunner:
    """Opens finished models on one device, and times them against the float model there."""

    device: DeviceBackend
    target: Target
    is_targets_own: bool
    baseline: FloatBaseline

    @property
    def row(self) -> DeviceRow:
        """What the device table says about the device."""
        return device_row(self.device.name)

    @property
    def simulated(self) -> bool:
        """Whether the device only stands in for the target, so that its times would mislead."""
        return not self.is_targets_own or self._needs_exact_kernels

    @property
    def timed(self) -> bool:
        """Whether its times are the target's."""
        return self.row.timed and not self.simulated

    @property
    def is_elsewhere(self) -> bool:
        """Whether the device is on another machine."""
        return is_elsewhere(self.device.name)

    @cached_property
    def studying(self) -> "DeviceRunner":
        """What measures a search's accuracy: the CPU, where this device would take too long."""
        if not (self.row.emulated or self.is_elsewhere):
            return self
        return DeviceRunner(get_device(CPU.name), self.target, False, self.baseline)

    def open(self, path: Path, threads: int = 1) -> DeviceSession:
        """Open a stock session, unless the CPU stands in for a target that computes otherwise."""
        if not self.simulated or not self.row.onnxruntime_cpu:
            return self.device.open(path, threads)
        options = ort.SessionOptions()
        # By default a matmul with weights in QDQ has its input rounded to 8 bits.
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
        if self._needs_exact_kernels:
            options.add_session_config_entry("session.x64quantprecision", "1")
        if self._may_miscompute_a_pool:
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        return CpuSession(path, threads, options)

    def benchmark(
        self, paths: Sequence[Path], seconds: float, opened: DeviceSession | None = None
    ) -> list[Latency]:
        """Time the models, if they can be timed. `opened` is a session of the only path."""
        feed, threads = self.baseline.feed, self.baseline.threads
        if feed is None or self.float_session is None:
            return []
        sessions = [opened] if opened and threads == 1 else [self.open(p, threads) for p in paths]
        return self.time([self.float_session, *sessions], feed, seconds)

    def time(self, sessions: Sequence[DeviceSession], feed: Feed, seconds: float) -> list[Latency]:
        """Time each of the other sessions against the first."""
        return self._in_turns(sessions, feed, seconds)[1:]

    def time_alone(self, session: DeviceSession, feed: Feed, seconds: float) -> float:
        """The milliseconds of one run, for when there is no float model to time it against."""
        return self._in_turns([session], feed, seconds)[0].ms

    def _in_turns(
        self, sessions: Sequence[DeviceSession], feed: Feed, seconds: float
    ) -> list[Latency]:
        threads, clock = self.baseline.threads, self.baseline.context.clock
        if isinstance(self.device, CalledDevice):
            with self.device.timing() as spent:
                clock = replace(clock, thread=spent)
                return time_in_turns(sessions, feed, seconds, clock, threads, True, most_runs=1)
        inline = self.row.computes_on_calling_thread and threads == 1
        return time_in_turns(sessions, feed, seconds, clock, threads, inline)

    @cached_property
    def float_session(self) -> DeviceSession | None:
        """A device may refuse the float model, for its local functions say, and run the result."""
        baseline = self.baseline
        if not baseline.is_timed:
            return None
        try:
            if self.row.timed_against_onnxruntime:
                return baseline.stock_session()
            return self.device.open(baseline.upload.path, baseline.threads)
        except RuntimeRefusal as refusal:
            baseline.context.warn(
                "not_timed",
                f"There is no latency: device {self.device.name} refuses the float model. "
                f"{refusal.message}",
            )
            return None

    def forget_float_session(self) -> None:
        """Free the float model's memory, until it is timed again."""
        vars(self).pop("float_session", None)

    @cached_property
    def _may_miscompute_a_pool(self) -> bool:
        """Only models for ONNX Runtime itself avoid its bug, and only its integers have it."""
        return "pool-counts-overhang" not in self.target.faults and any(
            is_op(node, "AveragePool") and attribute(node, "ceil_mode")
            for node in all_nodes(self.baseline.upload.model)
        )

    @cached_property
    def _needs_exact_kernels(self) -> bool:
        return self.row.onnxruntime_cpu and not self.target.pair_safe and saturates()
