"""What the engine itself costs: a whole job, its memory, a profile, depth, and a second job."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from benchmarks.commands import header, other_tool, quantize, quantry, row
from benchmarks.judge import feeds
from benchmarks.zoo import build
from quantry import Client
from tests.engine.graphs import build as graph
from tests.engine.runs import weight
from tests.harness import serving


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


def beside_other_tools(name, scratch):
    folder, output = build(name), scratch / "out.onnx"
    model, data = folder / "model.onnx", first_samples(folder, 128, scratch)
    ours = quantize(model, data, output, "--scheme", "int8")[0].seconds
    yield f"{name}: seconds for `int8`, beside NNCF", ours, other_tool("nncf", model, data, output)
    data = first_samples(folder, 640, scratch)
    ours = quantry("profile", model, "--data", data, "-o", scratch / "profile.json").seconds
    yield f"{name}: seconds to profile, beside inference", ours, inference_seconds(model, data)


def memory(name, scratch):
    model = (folder := build(name)) / "model.onnx"
    run, _ = quantize(model, folder / "calibration.npz", scratch / "out.onnx")
    allowed = 3 * model.stat().st_size / 1e6 + 500
    yield f"{name}: peak MB for `auto`, beside three times the model and 500", run.peak_mb, allowed


def depth(layers, scratch):
    def seconds(count):
        random, width = np.random.default_rng(0), 128
        body = " ".join(
            f"m{i} = MatMul (x{i}, w{i}) t{i} = Tanh (m{i}) x{i + 1} = Add (x{i}, t{i})"
            for i in range(count)
        )
        ends = f"(float[n, 16, {width}] x0) => (float[n, 16, {width}] x{count})"
        weights = {f"w{i}": 0.3 * weight(width, width, seed=i) for i in range(count)}
        ir.save(graph(f"{ends} {{ {body} }}", **weights), model := scratch / "deep.onnx")
        np.savez(data := scratch / "deep.npz", x0=random.normal(size=(64, 16, width)).astype("f"))
        return quantize(model, data, scratch / "out.onnx")[0].seconds

    title = f"Seconds for `auto` on {10 * int(layers)} layers, beside {layers}"
    yield title, seconds(10 * int(layers)), seconds(int(layers))


def second_job(name, scratch):
    folder, seconds = build(name), []
    with serving(scratch / "state") as served, Client(served.url) as client:
        ids = {"model": client.upload("model", folder / "model.onnx").id}
        ids["dataset"] = client.upload("dataset", folder / "calibration.npz").id
        for limit in (25, 28):
            job = client.wait(client.submit(ids | {"recipe": {"budget": {"sqnr_db": limit}}}).id)
            seconds.append((job.finished_at - job.started_at).total_seconds())
    yield f"{name}: seconds for a second budget, beside the first", *reversed(seconds)


MEASURES = {one.__name__: one for one in (beside_other_tools, memory, depth, second_job)}
USUAL = [
    *("beside_other_tools=resnet18", "beside_other_tools=minilm"),
    *("memory=distilbert", "depth=30", "second_job=resnet18", "second_job=minilm"),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=USUAL, metavar="MEASURE=SUBJECT")
    header("Measure", "Quantry", "Beside", "Ratio")
    for asked in parser.parse_args().measures:
        measure, _, subject = asked.partition("=")
        with tempfile.TemporaryDirectory() as scratch:
            for title, ours, theirs in MEASURES[measure](subject, Path(scratch)):
                row(title, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
