"""Writes model.onnx, a small image classifier, and samples.npz into a folder (by default, here)."""

import sys
from pathlib import Path

from quantry.files.example import write_example

if __name__ == "__main__":
    model, samples = write_example(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
    print(f"Wrote {model} and {samples}")
