"""Having NVIDIA's own parser and builder take a model, which TensorRT-RTX does with no GPU.

They run in a process of their own, this module's, since a model that they dislike may crash them.
"""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from quantry.hosting.child_process import pipe_to_parent

# The first GPUs with 8-bit floats, and a judgement of a size to build free axes for.
_COMPUTE_CAPABILITY, _USUAL_SIZE = "SM89", 8


@dataclass(frozen=True)
class Compiler:
    """An installed compiler, by the name of its module."""

    module: str

    @property
    def name(self) -> str:
        """Its name and version, for a report."""
        return f"TensorRT-RTX {version(packages_distributions()[self.module][0])}"

    def refusal(self, path: Path, shapes: Mapping[str, Sequence[int]]) -> str | None:
        """Why it does not build the model for inputs of these shapes, if it does not."""
        command = [sys.executable, "-P", "-m", __name__, self.module, str(path), json.dumps(shapes)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
        if done.returncode == 0:
            return None
        return " ".join(done.stdout.split()) or f"it ended with status {done.returncode}."


def find_compiler(module: str) -> Compiler | None:
    """The compiler, if it is installed."""
    return Compiler(module) if find_spec(module) else None


def _build(trt: Any, path: str, shapes: Mapping[str, Sequence[int]]) -> list[str]:
    """The errors that the model meets."""
    errors = list[str]()

    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                errors.append(message)

    builder = trt.Builder(logger := Logger())
    network = builder.create_network()
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(path):
        return [str(parser.get_error(at)) for at in range(parser.num_errors)] or errors or ["?"]
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.num_compute_capabilities = 1
    config.set_compute_capability(getattr(trt.ComputeCapability, _COMPUTE_CAPABILITY), 0)
    for tensor in map(network.get_input, range(network.num_inputs)):
        usual = [size if size >= 0 else _USUAL_SIZE for size in tensor.shape]
        profile.set_shape(tensor.name, *[shapes.get(tensor.name, usual)] * 3)
    config.add_optimization_profile(profile)
    if builder.build_serialized_network(network, config) is None:
        return errors[-1:] or ["the builder gave no engine."]
    return []


if __name__ == "__main__":
    with pipe_to_parent() as parent:
        found = _build(import_module(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]))
        parent.write(" ".join(found[:1]))
    sys.exit(bool(found))
