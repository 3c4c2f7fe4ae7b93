"""Scheme `auto` at several budgets: does a model that passed hold up on other samples?"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.commands import header, quantize, row
from benchmarks.judge import Judge


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "minilm"])
    parser.add_argument("--budgets", default="25,30,35", help="in dB; or the name of a scheme")
    asked = parser.parse_args()

    header(
        "Model",
        "Budget",
        "Verdict",
        "SQNR, dB",
        "Same top class",
        "Speed-up",
        "Smaller by",
        "Seconds",
    )
    for name in asked.models:
        judge = Judge(name)
        for budget in asked.budgets.split(","):
            options = (
                ("--budget", f"sqnr_db={budget}") if budget.isdigit() else ("--scheme", budget)
            )
            with tempfile.TemporaryDirectory() as scratch:
                output = Path(scratch, "out.onnx")
                run, report = quantize(judge.model, judge.data, output, *options)
                (score,) = judge.score([output])
            classifies = report["outputs"][0]["agreement"] is not None
            accuracy = f"{score.sqnr_db:.1f}", f"{score.agreement:.1%}" if classifies else ""
            gains = f"{score.speedup:.2f}", f"{score.shrink:.2f}"
            row(name, budget, report["verdict"], *accuracy, *gains, f"{run.seconds:.0f}")


if __name__ == "__main__":
    main()
