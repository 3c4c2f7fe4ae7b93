"""Running a model on one of Quantry's devices."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from quantry.engine.data.casts import cast
from quantry.engine.data.signature import Input, model_inputs
from quantry.engine.devices.registry import get_device
from quantry.engine.graph.maps import read_model
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError, RuntimeRefusal
from quantry.files.wording import shape_text


class Session:
    """A model that is loaded on one of Quantry's devices, ready to run.

    Several threads may share one session.

    Args:
        path: The model's .onnx file. Its external data must lie beside it.
        device: The name of the device, such as `cpu`, `reference` or `openvino`.
        threads: How many threads one run may use.

    Raises:
        InputError: The file is not a model, or the device is not available or cannot load it.
    """

    def __init__(self, path: str | os.PathLike[str], device: str = "cpu", threads: int = 1) -> None:
        if not isinstance(threads, int) or threads < 1:
            raise InputError("bad_threads", f"`threads` is {threads!r}. Give 1 or more.")
        runtime, file = get_device(device), Path(path).expanduser().absolute()
        self._device, self._inputs = device, model_inputs(_read(file), ())
        try:
            self._runner = runtime.open(file, threads)
        except RuntimeRefusal as refusal:
            raise InputError(
                "model_refused", f"Device {device} cannot load {file.name}: {refusal.message}"
            ) from refusal

    @property
    def input_names(self) -> list[str]:
        """The names of the model's inputs, in the model's order."""
        return list(self._inputs)

    @property
    def output_names(self) -> list[str]:
        """The names of the model's outputs, in the order in which `run` returns them."""
        return list(self._runner.output_names)

    def run(self, feed: Mapping[str, ArrayLike]) -> list[Any]:
        """Run the model once.

        Args:
            feed: An array for each input, by name. It is cast to the input's type if that loses no
                value.

        Returns:
            The model's outputs, in the order of `output_names`.

        Raises:
            InputError: The feed's names, shapes or types do not fit, or the device refused it.
        """
        if not isinstance(feed, Mapping):
            raise InputError(
                "bad_feed", f"The feed must be a dict with an array for each of {self.input_names}."
            )
        required = {name for name, each in self._inputs.items() if each.required}
        if not required <= feed.keys() <= self._inputs.keys():
            raise InputError(
                "inputs_differ",
                f"The model takes {self.input_names}, but the feed has {list(feed)}.",
            )
        arrays = {name: _fitted(given, self._inputs[name]) for name, given in feed.items()}
        try:
            return self._runner.run(arrays)
        except RuntimeRefusal as refusal:
            raise InputError(
                "feed_refused",
                f"Device {self._device} cannot run the model on this feed: {refusal.message}",
            ) from refusal


def _read(file: Path) -> ir.Model:
    try:
        return read_model(file)
    except Exception as error:  # the system's, protobuf's or the deserializer's
        raise InputError(
            "unreadable_model",
            f"{file} cannot be read as a model: {error}. Give the path of an .onnx file, and "
            "unpack a zip first.",
        ) from error


def _fitted(given: ArrayLike, expected: Input) -> Array:
    """Make an array of the type that an input takes, or refuse the value."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(
            "bad_feed", f"The feed's {expected.name!r} has rows of different lengths. Pad them."
        ) from error
    if not expected.takes(array.shape):
        raise InputError(
            "shape_mismatch",
            f"The feed gives {expected.name!r} as {shape_text(array.shape)}, but the model takes "
            f"{shape_text(expected.dims or ())}.",
        )
    return cast(array, expected, "The feed", typed=isinstance(given, np.ndarray))
