"""The part of `quantry record` that runs inside the user's program, as its `sitecustomize`.

That program's environment may lack Quantry and have an older Python. So this file imports only the
standard library and NumPy, and keeps to the syntax of Python 3.8.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.machinery
import importlib.util
import json
import os
import random
import re
import sys
import threading
import uuid
import zipfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable

SETTINGS = "QUANTRY_RECORDING"
# A judgement: each kind of run keeps one place in so many, however rare it is.
_RESERVED = 8


class _Kept(NamedTuple):
    priority: float
    kind: tuple[object, ...]
    size: int
    path: Path


class Recorder:
    """Gives each run a random priority, and keeps on disk the runs with the lowest ones."""

    def __init__(self, folder: str, note: str, most_samples: int, most_bytes: int) -> None:
        self._folder, self._note = Path(folder), note
        self._most_samples, self._most_bytes = most_samples, most_bytes
        self._complained = False
        self._start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self._lock, self._random, self._id = (
            threading.Lock(),
            random.Random(0),
            uuid.uuid4().hex[:8],
        )
        self._kept: dict[Path, list[_Kept]] = {}
        self._runs = 0

    def see(self, session: Any, feed: dict[str, Any]) -> None:
        """Takes a run that has succeeded. Nothing that goes wrong here reaches the program."""
        try:
            with self._lock:
                self._keep(self._home(session), _arrays(session, feed))
        except Exception as error:
            if not self._complained:
                print(f"quantry record: some runs are not kept: {error!r}", file=sys.stderr)
            self._complained = True

    def _home(self, session: Any) -> Path:
        homes = vars(session).setdefault("_quantry_homes", {})
        if self._id not in homes:
            path, digest = session._model_path, hashlib.sha256(session._model_bytes or b"")
            if path and Path(path).is_file():
                with Path(path).open("rb") as file:
                    for chunk in iter(lambda: file.read(1 << 20), b""):
                        digest.update(chunk)
            name = Path(path).name if path else "model"
            stem = re.sub(r"[^\w-]+", "_", Path(name).stem)[:64]
            home = self._folder / f"{stem}-{digest.hexdigest()[:8]}"
            home.mkdir(exist_ok=True)
            inputs = [each.name for each in session.get_inputs()]
            note = {"model": name, "sha256": digest.hexdigest(), "inputs": inputs}
            (home / self._note).write_text(json.dumps(note))
            homes[self._id] = home
        found: Path = homes[self._id]
        return found

    def _keep(self, home: Path, arrays: dict[str, Any]) -> None:
        # A decoder's first step differs from later ones by a flag, or by its empty cache.
        flags = (one.item() for one in arrays.values() if one.dtype == bool and one.size == 1)
        kind = (*flags, *(not one.size for one in arrays.values()))
        self._runs += 1
        size = sum(one.nbytes for one in arrays.values())
        new = _Kept(self._random.random(), kind, size, home / f"{self._id}-{self._runs}.npz")
        kept = self._kept.setdefault(home, [])
        kept.append(new)
        while len(kept) > self._most_samples or sum(one.size for one in kept) > self._most_bytes:
            counts = Counter(one.kind for one in kept)
            common = [one for one in kept if counts[one.kind] > max(len(kept) // _RESERVED, 1)]
            dropped = max(common or kept, key=lambda one: one.priority)
            kept.remove(dropped)
            dropped.path.unlink(missing_ok=True)
        if new in kept:
            _save(arrays, new.path)


def _arrays(session: Any, feed: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    arrays = {}
    for each in session.get_inputs():
        if (value := feed.get(each.name)) is not None:
            array = np.asarray(value.numpy() if hasattr(value, "is_tensor") else value)
            if isinstance(value, list) and each.type == "tensor(float)":
                array = array.astype(np.float32)
            arrays[each.name] = array.astype(str) if array.dtype.hasobject else array
    return arrays


def _save(arrays: dict[str, Any], path: Path) -> None:
    """The file gets its name last, so that a program that is killed leaves no half of one."""
    import numpy as np

    draft = path.with_suffix(".part")
    with zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    draft.replace(path)


def patch(onnxruntime: Any, recorder: Recorder) -> Callable[[], None]:
    """Show every run to the recorder, and return the function that ends that."""
    undoes: list[Callable[[], None]] = []

    def after(owner: type, name: str, action: Callable[..., None]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def watched(*given: Any, **named: Any) -> Any:
            result = original(*given, **named)
            action(*given, **named)
            return result

        setattr(owner, name, watched)
        undoes.append(lambda: setattr(owner, name, original))

    def ran(session: Any, *given: Any, **named: Any) -> None:
        feed = (
            given[1] if given[1:] else named.get("input_feed", named.get("input_dict_ort_values"))
        )
        recorder.see(session, feed or {})

    def bound(binding: Any, *given: Any, **named: Any) -> None:
        values = [*given, *(named[key] for key in sorted(named, key="name".__ne__))]
        vars(binding).setdefault("_quantry_feed", {})[values[0]] = values[1]

    def ran_bound(session: Any, *given: Any, **named: Any) -> None:
        feed = vars(given[0] if given else named["iobinding"]).get("_quantry_feed", {})
        if all(each.name in feed for each in session.get_inputs()):
            recorder.see(session, feed)

    after(onnxruntime.InferenceSession, "run", ran)
    after(onnxruntime.InferenceSession, "run_with_ort_values", ran)
    after(onnxruntime.InferenceSession, "run_with_iobinding", ran_bound)
    after(onnxruntime.IOBinding, "bind_cpu_input", bound)
    after(onnxruntime.IOBinding, "bind_ortvalue_input", bound)

    def undo() -> None:
        for each in undoes:
            each()

    return undo


class _OnImport:
    """Patches ONNX Runtime when the program imports it, so that its own settings come first."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = (
            importlib.machinery.PathFinder.find_spec(name) if name == "onnxruntime" else None
        )
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_patch(module: Any) -> None:
                load(module)
                patch(module, Recorder(*json.loads(os.environ[SETTINGS])))

            spec.loader.exec_module = load_and_patch
        return spec


def _install() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).parent)]
    if SETTINGS in os.environ:
        sys.meta_path.insert(0, _OnImport())
    own = importlib.machinery.PathFinder.find_spec("sitecustomize")  # which this file has hidden
    if own and own.loader:
        own.loader.exec_module(importlib.util.module_from_spec(own))


if __name__ == "sitecustomize":
    _install()
