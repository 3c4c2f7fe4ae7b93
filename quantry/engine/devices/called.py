"""A device in another process or on another machine, which is reached by calls."""

import hashlib
import secrets
import shutil
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from pydantic import ValidationError

from quantry.agent.wire import pack, unpack
from quantry.engine.tensors.arrays import Feed
from quantry.errors import QuantryError, RuntimeRefusal
from quantry.files.bundles import external_files
from quantry.schemas.measurements import Device, Offload

Send = Callable[[bytes, Collection[str]], bytes]
"""Takes a call and the hashes of the files that it may need, and gives the answer."""


class CalledDevice:
    """The caller's side of `quantry.agent.answering`."""

    def __init__(self, name: str, send: Send, folder: Path) -> None:
        """Models' files are put in the folder, under their hashes."""
        self.name, self._send, self._folder = name, send, folder
        self._hardware: Device | None = None
        self._sessions, self._lock = WeakSet[CalledSession](), threading.Lock()
        self._timing = threading.local()

    def open(self, path: Path, threads: int = 1) -> "CalledSession":
        names = [path.name, *external_files(path)]
        files = {name: self._kept(path.parent / name) for name in names}
        session = CalledSession(self, {"model": path.name, "files": files, "threads": threads})
        with self._lock:
            self._sessions.add(session)
        session.load()
        return session

    def describe(self) -> Device:
        if self._hardware is None:
            self._call({}, ())
        assert self._hardware
        return self._hardware

    @contextmanager
    def timing(self) -> Iterator[Callable[[], float]]:
        """Give a clock that advances only by what this thread's runs take on the device itself."""
        self._timing.seconds = 0.0
        try:
            yield lambda: float(self._timing.seconds)
        finally:
            del self._timing.seconds

    def ask(self, content: dict[str, Any], wanted: str) -> dict[str, Any]:
        """Make a session's call, whose answer has the `wanted` list. Raises `RuntimeRefusal`."""
        with self._lock:
            keep = [session.key for session in self._sessions]
        timed = hasattr(self._timing, "seconds")
        answer = self._call(content | {"keep": keep, "timed": timed}, content["files"].values())
        if "refusal" in answer:
            raise RuntimeRefusal(str(answer["refusal"]))
        seconds = answer.get("seconds", 0)
        if not isinstance(answer.get(wanted), list) or not isinstance(seconds, int | float):
            raise self._garbled(f"it lacks `{wanted}`")
        if timed:
            self._timing.seconds += seconds
        return answer

    def _call(self, content: dict[str, Any], files: Collection[str]) -> dict[str, Any]:
        data = self._send(pack(content), files)
        try:
            answer: dict[str, Any] = unpack(data)
            hardware = Device.model_validate({**answer["hardware"], "name": self.name})
        except (ValueError, ValidationError, LookupError, TypeError) as error:
            raise self._garbled(error) from error
        if hardware != (self._hardware or hardware):
            raise QuantryError(
                "device_changed",
                f"The runtime or the hardware of {self.name} changed during the job, so its "
                "figures would be of two machines. Submit the job again.",
            )
        self._hardware = hardware
        return answer

    def _garbled(self, cause: object) -> QuantryError:
        message = f"The answer of {self.name} cannot be read: {cause}. Update it to this release."
        return QuantryError("device_garbled", message)

    def _kept(self, file: Path) -> str:
        with file.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        with self._lock:
            if not (self._folder / sha256).exists():
                draft = self._folder / f".{secrets.token_hex(8)}"
                Path(shutil.copyfile(file, draft)).replace(self._folder / sha256)
        return sha256


class CalledSession:
    """A model that the device keeps loaded for as long as this object lives."""

    def __init__(self, device: CalledDevice, model: dict[str, Any]) -> None:
        self.key = secrets.token_hex(8)
        self._device, self._model = device, model | {"session": self.key}
        self.output_names: list[str] = []
        self.offload: Offload | None = None

    def load(self) -> None:
        answer = self._device.ask(self._model | {"feed": None}, "output_names")
        self.output_names = list(map(str, answer["output_names"]))
        self.offload = answer.get("offload") and Offload.model_validate(answer["offload"])

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        asked = {"feed": dict(feed), "names": list(names or self.output_names)}
        outputs: list[Any] = self._device.ask(self._model | asked, "outputs")["outputs"]
        if len(outputs) != len(asked["names"]):
            raise RuntimeRefusal(f"It gave {len(outputs)} outputs, not {len(asked['names'])}.")
        return outputs
