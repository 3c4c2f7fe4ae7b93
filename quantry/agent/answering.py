"""Answering a job's calls to a device.

A call names all that it needs, so one that was never answered can be given to a fresh process.
"""

from __future__ import annotations

import hashlib
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .wire import pack, unpack

# These are judgements. A job's models stay loaded between its calls. A timed run is repeated for so
# long, since the first after a pause finds cold caches and a slow clock.
_KEPT_SECONDS, _TIMED_SECONDS = 120, 0.03


class Answerer:
    """Loads and runs models, and keeps the sessions that each job still wants."""

    def __init__(self, open: Callable[[Path, int], Any], hardware: dict[str, Any]) -> None:
        self._open, self._hardware = open, hardware
        self._sessions: dict[str, dict[str, Any]] = {}
        self._used: dict[str, float] = {}

    def answer(self, job: str, call: bytes, fetch: Callable[[str], Iterable[bytes]]) -> bytes:
        """`fetch` gives a file by its hash. Its errors are raised, and the runtime's are told."""
        asked, answer = unpack(call), {"hardware": self._hardware}
        if "session" in asked:
            kept = self._sessions.get(job, {})
            self._sessions[job] = {key: kept[key] for key in asked["keep"] if key in kept}
            del kept
            self._used[job] = time.monotonic()
            answer.update(self._outcome(self._sessions[job], asked, fetch))
            self._used[job] = time.monotonic()
        return pack(answer)

    def forget_idle_jobs(self) -> None:
        """Unload the models of jobs that have stopped calling."""
        for job, used in list(self._used.items()):
            if time.monotonic() > used + _KEPT_SECONDS:
                del self._used[job], self._sessions[job]

    def _outcome(
        self,
        sessions: dict[str, Any],
        asked: dict[str, Any],
        fetch: Callable[[str], Iterable[bytes]],
    ) -> dict[str, Any]:
        key = asked["session"]
        with tempfile.TemporaryDirectory(prefix="quantry-call-") as name:
            folder = Path(name).resolve()
            for file, sha256 in () if key in sessions else asked["files"].items():
                _save(fetch(sha256), sha256, folder, file)
            try:
                if key not in sessions:
                    sessions[key] = self._open(folder / asked["model"], asked["threads"])
                return _ran(sessions[key], asked)
            except Exception as error:  # the runtime's exceptions share no narrower base
                return {"refusal": str(error) or repr(error)}


def _ran(session: Any, asked: dict[str, Any]) -> dict[str, Any]:
    if asked["feed"] is None:
        offload = getattr(session, "offload", None)
        return {"output_names": session.output_names, "offload": offload and dict(offload)}
    times: list[float] = []
    while not times or (asked["timed"] and sum(times) < _TIMED_SECONDS):
        start = time.perf_counter()
        outputs = session.run(asked["feed"], asked["names"])
        times.append(time.perf_counter() - start)
    return {"outputs": outputs, "seconds": min(times)}


def _save(chunks: Iterable[bytes], sha256: str, folder: Path, name: str) -> None:
    path, digest = (folder / name).resolve(), hashlib.sha256()
    if folder not in path.parents:
        raise ValueError(f"the file {name!r} lies outside its model's folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    if digest.hexdigest() != sha256:
        raise OSError(f"the file {name!r} arrived damaged")
