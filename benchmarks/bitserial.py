"""Packed layers on the `bitserial` device, beside ONNX Runtime's float32 and int8 Conv.

    python -m benchmarks.bitserial [--url URL]

Each model is one 3x3 layer, or a stack of six, as training for one or two bits leaves it. The
stack goes through the service (one is started, unless --url names one), and lone layers through the
same engine in this process. `quantry.Session` runs each result at batch 1. A time is for a whole
run, from a float NCHW input to a float NCHW output, so it includes quantizing, packing and the
unification. The float32 and int8 models have the same weights and no quantizers: a bare Conv, with
a Relu between layers, and that model under `int8-static`.

The models take turns in short bursts, and a time is the tenth percentile of a model's runs.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnx
from onnx import helper, numpy_helper

import quantry
from benchmarks.commands import header, row
from quantry.engine.bitserial.methods import features
from quantry.engine.compute.parallel import cores
from quantry.engine.devices.cpu import describe_cpu
from quantry.engine.tensors.arrays import Array

LAYERS = ((56, 64), (28, 128), (14, 256), (7, 512))
STACK = (28, 128)
SCHEMES = ("float32", "int8-static", "a2w1", "a1w1")
ROUNDS, BURST_SECONDS = 5, 0.03
# ONNX Runtime's threads spin for a while after a run, which would slow whatever is timed next.
REST_SECONDS = 0.1


def network(scheme: str, size: int, channels: int, depth: int) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    constants, nodes = {}, []

    def add(op_type: str, *arrays: Array | float, **attributes: object) -> None:
        name = f"{op_type}{len(nodes)}"
        given = {f"{name}_{n}": np.asarray(array, np.float32) for n, array in enumerate(arrays)}
        constants.update(given)
        inputs = [nodes[-1].name if nodes else "x", *given]
        nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))

    for layer in range(depth):
        if scheme == "a1w1":
            add("Sign")
        elif scheme == "a2w1":
            add("Clip", 0, 3)
            add("Round")
        elif layer:
            add("Relu")
        sizes = random.uniform(0.8, 1.6, (channels, 1, 1, 1)) / np.sqrt(9 * channels)
        weights = random.choice([-1, 1], (channels, channels, 3, 3)) * sizes
        add("Conv", weights, random.normal(0, 0.2, channels), pads=[1] * 4)
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, size, size])
        for name in ("x", nodes[-1].name)
    )
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "layers", [x], [y], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def build(client: quantry.Client, folder: Path, scheme: str, shape: Sequence[int]) -> Path:
    onnx.save(network(scheme, *shape), source := folder / f"{scheme}-source.onnx")
    if scheme == "float32":
        return source
    output = folder / f"{scheme}.onnx"
    # Each layer of the int8 model is to run in integers, whatever that costs in accuracy.
    recipe = {"scheme": scheme, "rules": [{"op": "Conv", "scheme": scheme}]}
    quantize = client.quantize if shape[-1] > 1 else quantry.quantize
    report = quantize(source, output, data=folder / "x.npy", recipe=recipe)
    if scheme != "int8-static" and report.verdict != "passed":
        sys.exit(f"{scheme} at {shape}: {report.summary}")
    return output


def milliseconds(paths: Sequence[Path], x: Array, threads: int) -> list[float]:
    devices = ["bitserial" if scheme.endswith("w1") else "cpu" for scheme in SCHEMES]
    sessions = [quantry.Session(*pair, threads) for pair in zip(paths, devices, strict=True)]
    times: list[list[float]] = [[] for _ in sessions]
    for _ in range(ROUNDS):
        for session, own in zip(sessions, times, strict=True):
            time.sleep(REST_SECONDS * (threads > 1))
            session.run({"x": x})
            end = time.perf_counter() + BURST_SECONDS
            while (start := time.perf_counter()) < end:
                session.run({"x": x})
                own.append(time.perf_counter() - start)
    return [1000 * float(np.quantile(own, 0.1)) for own in times]


@contextmanager
def service(url: str | None, folder: Path) -> Iterator[str]:
    if url:
        yield url
        return
    command = [sys.executable, "-m", "quantry", "serve", "--port", "0", "--data", folder / "state"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the bit-serial kernels.")
    parser.add_argument("--url", help="of a running service")
    url = parser.parse_args().url
    shapes = [*((*layer, 1) for layer in LAYERS), (*STACK, 6)]
    times: dict[int, list[list[float]]] = {threads: [] for threads in sorted({1, cores()})}
    with (
        tempfile.TemporaryDirectory() as name,
        service(url, folder := Path(name)) as address,
        quantry.Client(address) as client,
    ):
        for size, channels, depth in shapes:
            x = np.random.default_rng(1).standard_normal((8, channels, size, size), np.float32)
            np.save(folder / "x.npy", x)
            paths = [build(client, folder, scheme, (size, channels, depth)) for scheme in SCHEMES]
            for threads, found in times.items():
                found.append(milliseconds(paths, x[:1], threads))
        sizes = [path.stat().st_size for path in paths]

    cpu = describe_cpu()
    used = sorted(features() & {"avx2", "avx512bw", "avx512vpopcntdq"}) or ["no x86 vectors"]
    print(f"{cpu.processor}, ONNX Runtime {cpu.version}, kernels with {', '.join(used)}.\n")
    header("Model", "Threads", *SCHEMES)
    for threads, found in times.items():
        for (size, channels, depth), own in zip(shapes, found, strict=True):
            cells = (f"{ms:.2f} ms ({own[0] / ms:.1f}x)" for ms in own)
            row(f"{'Six of ' * (depth > 1)}{size}x{size}x{channels}", threads, *cells)
        speedups = np.array([own[0] / np.array(own) for own in found[: len(LAYERS)]])
        means = (f"{geometric_mean(column):.1f}x" for column in speedups.T)
        row("Geometric mean of the four layers", threads, *means)
    row("File of the six", "", *(f"{n / 1000:.0f} kB ({sizes[0] / n:.1f}x)" for n in sizes))


if __name__ == "__main__":
    main()
