"""Judging quantized models on samples that no tool saw, with none of Quantry's own metrics."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks.zoo import build

_TIMING_SECONDS = 4
_FEWEST_TURNS = 8


def feeds(path, most=None):
    arrays = {name: values[:most] for name, values in np.load(path).items() if name != "labels"}
    count = len(next(iter(arrays.values())))
    return [{name: values[i : i + 1] for name, values in arrays.items()} for i in range(count)]


def session(path, device):
    """A function from a feed to the first output, on one thread."""
    if device != "cpu":
        from quantry import Session

        opened = Session(path, device=device)
        return lambda feed: opened.run(feed)[0]

    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    stock = ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return lambda feed: stock.run(None, feed)[0]


@dataclass(frozen=True)
class Score:
    sqnr_db: float
    agreement: float
    speedup: float
    shrink: float


class Judge:
    def __init__(self, name, device="cpu"):
        self.folder, self._device = build(name), device
        self.model, self.data = self.folder / "model.onnx", self.folder / "calibration.npz"
        self._feeds = feeds(self.folder / "evaluation.npz")

    def score(self, paths):
        """All are timed in turns with the float model, in one run."""
        sessions = [session(path, self._device) for path in paths]
        times = self._times([session(self.model, self._device), *sessions])
        return [
            Score(*self._accuracy(run), times[0] / taken, _bytes(self.model) / _bytes(path))
            for run, taken, path in zip(sessions, times[1:], paths, strict=True)
        ]

    @cached_property
    def _golden(self):
        saved = self.folder / "golden.npy"
        if not saved.exists():
            np.save(saved, self._outputs(session(self.model, "cpu")))
        return np.load(saved)

    def _outputs(self, run):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = np.concatenate(list(pool.map(run, self._feeds)))
        if found.ndim == 3 and "attention_mask" in self._feeds[0]:
            return found[np.concatenate([feed["attention_mask"] for feed in self._feeds]) > 0]
        return found

    def _accuracy(self, run):
        golden, got = self._golden, self._outputs(run)
        signal, noise = (np.square(x).sum(dtype=np.float64) for x in (golden, got - golden))
        return 10 * np.log10(signal / noise), np.mean(got.argmax(-1) == golden.argmax(-1))

    def _times(self, sessions):
        times, turns, deadline = [[] for _ in sessions], 0, time.perf_counter() + _TIMING_SECONDS
        while turns < _FEWEST_TURNS or time.perf_counter() < deadline:
            turns += 1
            for run, taken in zip(sessions, times, strict=True):
                for _ in range(3):
                    start = time.perf_counter()
                    run(self._feeds[0])
                    taken.append(time.perf_counter() - start)
        return np.quantile(times, 0.25, axis=1)


def _bytes(path):
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
