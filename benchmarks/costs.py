"""What the engine itself costs: memory as the samples grow, a profile, and a whole job."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort

from benchmarks.commands import header, other_tool, quantize, quantry, row
from benchmarks.judge import feeds
from benchmarks.zoo import build


def first_samples(folder, count, scratch):
    """Calibration samples, and evaluation ones when those run out."""
    parts = [np.load(folder / f"{split}.npz") for split in ("calibration", "evaluation")]
    path = Path(scratch, f"{count}.npz")
    np.savez(
        path, **{key: np.concatenate([part[key] for part in parts])[:count] for key in parts[0]}
    )
    return path


def inference_seconds(model, data):
    """A stock session on all cores, from opening it to the last sample's result."""
    rows, start = feeds(data), time.perf_counter()
    session = ort.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    for feed in rows:
        session.run(None, feed)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "minilm"])
    header("Model", "Measure", "Quantry", "Beside", "Ratio")
    for name in parser.parse_args().models:
        folder = build(name)
        model = folder / "model.onnx"
        with tempfile.TemporaryDirectory() as scratch:
            few, usual, many = (first_samples(folder, count, scratch) for count in (64, 128, 640))
            output = Path(scratch, "out.onnx")
            runs = [
                quantize(model, data, output, "--scheme", "int8")[0] for data in (few, usual, many)
            ]
            measures = {
                "Peak MB, 640 samples beside 64": (runs[2].peak_mb, runs[0].peak_mb),
                "Seconds for 128 samples, beside NNCF": (
                    runs[1].seconds,
                    other_tool("nncf", model, usual, output),
                ),
            }
            for count, data in ((128, usual), (640, many)):
                run = quantry("profile", model, "--data", data, "-o", Path(scratch, "profile.json"))
                title = f"Seconds to profile {count} samples, beside inference"
                measures[title] = run.seconds, inference_seconds(model, data)
        for title, (ours, theirs) in measures.items():
            row(name, title, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
