"""Scheme `int8` beside ONNX Runtime's quantizer, and NNCF if asked, all judged in one run."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.commands import header, other_tool, quantize, row
from benchmarks.judge import Judge
from benchmarks.zoo import MODELS

CONVOLUTIONAL = ("resnet18", "resnet50", "ocr-det")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--target", choices=["cpu", "openvino"], default="cpu")
    parser.add_argument("--tools", default="ort", help="which of these to run")
    asked = parser.parse_args()

    header("Model", "Tool", "SQNR, dB", "Its report says", "Speed-up", "Smaller by", "Seconds")
    for name in asked.models:
        judge = Judge(name, asked.target)
        own = "ort-static" if name in CONVOLUTIONAL else "ort-dynamic"
        tools = [own if tool == "ort" else tool for tool in asked.tools.split(",") if tool]
        with tempfile.TemporaryDirectory() as scratch:
            paths = {tool: Path(scratch, f"{tool}.onnx") for tool in ("Quantry", *tools)}
            options = "--scheme", "int8", "--target", asked.target
            run, report = quantize(judge.model, judge.data, paths["Quantry"], *options)
            seconds = [other_tool(tool, judge.model, judge.data, paths[tool]) for tool in tools]
            scores = judge.score(list(paths.values()))
        said = f"{report['outputs'][0]['sqnr_db']:.1f}, kernels {report['kernels']['verdict']}"
        for tool, score, taken in zip(paths, scores, [run.seconds, *seconds], strict=True):
            figures = f"{score.speedup:.2f}", f"{score.shrink:.2f}", f"{taken:.0f}"
            row(name, tool, f"{score.sqnr_db:.1f}", said if tool == "Quantry" else "", *figures)


if __name__ == "__main__":
    main()
