"""Devices in a process apart, so that a runtime that crashes fails one graph and not the job."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import onnx

from quantry.catalog.devices import REFERENCE
from quantry.engine.devices.interface import DeviceBackend
from quantry.engine.devices.registry import get_device
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal
from quantry.hosting.lifetime import die_with_parent
from quantry.schemas import measurements


class RuntimeCrash(Exception):
    """A runtime ended its process. Unlike a refusal, this is never a reason to skip a graph."""


class Isolation:
    """One process for all devices, started when needed and again after a crash."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            with suppress(BrokenPipeError), self._process:
                self._process = None

    def around(self, device: DeviceBackend) -> DeviceBackend:
        """The device, run in the other process.

        The reference cannot crash, and stays in this one.
        """
        return device if device.name == REFERENCE.name else _IsolatedDevice(device, self)

    def run(self, device: str, model: bytes, feed: Feed) -> list[Any]:
        command = [sys.executable, "-P", "-m", __name__, str(self._scratch)]
        pipe = subprocess.PIPE
        self._process = process = self._process or subprocess.Popen(
            command, stdin=pipe, stdout=pipe
        )
        assert process.stdin and process.stdout
        try:
            pickle.dump((device, model, feed), process.stdin)
            process.stdin.flush()
            answer: list[Any] | str = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            status = process.wait()
            self.__exit__()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            raise RuntimeCrash(f"Device {device} crashed with {cause}.") from None
        if isinstance(answer, str):
            raise RuntimeRefusal(answer)
        return answer


@dataclass(frozen=True)
class _IsolatedDevice:
    device: DeviceBackend
    isolation: Isolation

    @property
    def name(self) -> str:
        return self.device.name

    def open(self, path: Path, threads: int = 1) -> "_IsolatedSession":
        model = onnx.load(path)
        names = [output.name for output in model.graph.output]
        return _IsolatedSession(self, model.SerializeToString(), names)

    def describe(self) -> measurements.Device:
        return self.device.describe()


@dataclass
class _IsolatedSession:
    """A session that loads its model for every run, as a conformance graph runs only once."""

    device: _IsolatedDevice
    model: bytes
    output_names: list[str]

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        outputs = self.device.isolation.run(self.device.name, self.model, feed)
        return [outputs[self.output_names.index(name)] for name in names or self.output_names]


def _serve(scratch: Path) -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a runtime prints is no answer
    while requests.peek(1):
        device, model, feed = pickle.load(requests)
        with tempfile.NamedTemporaryFile(suffix=".onnx", dir=scratch) as file:
            Path(file.name).write_bytes(model)
            try:
                answer: list[Any] | str = get_device(device).open(Path(file.name)).run(feed)
            except RuntimeRefusal as refusal:
                answer = refusal.message
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
