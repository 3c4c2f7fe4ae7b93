"""Results for old releases of ONNX Runtime in those very wheels, and for Qualcomm's provider."""

import argparse
import tempfile
from importlib.util import find_spec
from pathlib import Path

from benchmarks.commands import header, quantize, recipe, row
from benchmarks.zoo import build
from tests.runtimes.wheels import ask

_SCORE = """
import json, pathlib, sys
from benchmarks.judge import Judge
(score,) = Judge(sys.argv[1]).score([pathlib.Path(sys.argv[2])])
print(json.dumps([float(score.sqnr_db), float(score.speedup)]))
"""


def result(name, scratch, *options):
    folder, output = build(name), Path(scratch, "out.onnx")
    return output, quantize(folder / "model.onnx", folder / "calibration.npz", output, *options)[1]


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    header("Model", "Made for", "SQNR, dB", "Speed-up", "Nodes on the NPU")
    for name in ("resnet18", "minilm"):
        for version in ("1.16", "1.20"):
            with tempfile.TemporaryDirectory() as scratch:
                path, _ = result(name, scratch, "--scheme", "int8", "--runtime-version", version)
                sqnr, speedup = ask(version, _SCORE, name, path)
            row(name, f"ONNX Runtime {version}", f"{sqnr:.1f}", f"{speedup:.2f}", "")
    for name in ("resnet18", "minilm", "ocr-det") if find_spec("onnxruntime_qnn") else ():
        with tempfile.TemporaryDirectory() as scratch:
            # The simulator takes seconds for each sample.
            few = recipe(samples={"calibration": 64, "verdict": 8})
            _, report = result(name, scratch, "--scheme", "int16", "--target", "qnn", *few)
        taken = "{taken} of {nodes}".format(**report["offload"])
        row(name, "`qnn`, `int16`", f"{report['outputs'][0]['sqnr_db']:.1f}", "", taken)


if __name__ == "__main__":
    main()
