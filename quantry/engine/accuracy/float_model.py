"""Running the upload as it came. Where that fails, the model or the data is at fault."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.data.samples import Sample, Samples
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.graph.storage import stored_tensors
from quantry.engine.partitions.block_session import BlockSession
from quantry.engine.partitions.blocks import float32_bytes, is_large
from quantry.engine.passes.widen import has_narrow_weights, in_float32
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.values import as_array
from quantry.errors import InputError, RuntimeRefusal

WHOLE_BYTES = 1_250_000_000
"""Past this size in float32, a float model is loaded whole only if the recipe asks for that.

It is a judgement: a job then stays under 2 GB, which timing the float model alone would take.
"""


def open_float_model(path: Path, threads: int = 1) -> CpuSession:
    """Opens the uploaded model. Raises `InputError` if ONNX Runtime refuses it."""
    try:
        return CpuSession(path, threads)
    except RuntimeRefusal as refusal:
        raise InputError(
            "model_refused", f"ONNX Runtime cannot load the float model: {refusal.message}"
        ) from refusal


def open_reference(model: ir.Model, path: Path, scratch: Path) -> DeviceSession:
    """Opens the upload to give golden outputs. A large one is run block by block.

    A model of 16-bit floats then computes in float32, so a stock session is preferred while it is
    small enough. ONNX Runtime's CPU provider has hardly any kernels for bfloat16.
    """
    types = {tensor.dtype for tensor in stored_tensors(model)}
    if float32_bytes(model) <= WHOLE_BYTES if has_narrow_weights(model) else not is_large(model):
        try:
            return open_float_model(path)
        except InputError:
            if ir.DataType.BFLOAT16 not in types or _has_bfloat16_ends(model):
                raise
    return BlockSession(in_float32(model), scratch)


def _has_bfloat16_ends(model: ir.Model) -> bool:
    ends = (*model.graph.inputs, *model.graph.outputs)
    return any(one.dtype == ir.DataType.BFLOAT16 and not one.is_initializer() for one in ends)


def run_float_model(
    session: DeviceSession, sample: Sample, names: Sequence[str]
) -> dict[str, Array]:
    """Gives the named outputs as arrays. Raises `InputError` if the model fails on the sample."""
    return {name: as_array(value) for name, value in run_raw(session, sample, names).items()}


def run_raw(session: DeviceSession, sample: Sample, names: Sequence[str]) -> dict[str, Any]:
    """Like `run_float_model`, but leaves maps and sequences as the runtime gives them."""
    try:
        return dict(zip(names, session.run(sample.feed, names), strict=True)) if names else {}
    except RuntimeRefusal as refusal:
        shapes = ", ".join(f"{name} {list(values.shape)}" for name, values in sample.feed.items())
        raise InputError(
            "model_refused",
            f"The float model fails on a sample ({shapes}). Check that the data is what the model "
            f"expects. ONNX Runtime says: {refusal.message}",
        ) from refusal


def repeats_itself(session: DeviceSession, sample: Sample) -> bool:
    """Whether two runs on the same sample give the very same outputs."""
    first, second = (run_float_model(session, sample, session.output_names) for _ in range(2))
    return all(np.array_equal(first[name], second[name]) for name in first)


@contextmanager
def blaming_bad_input(upload: Callable[[], DeviceSession], samples: Samples) -> Iterator[None]:
    """Turns a runtime's refusal into an `InputError` if the upload fails on these samples too."""
    try:
        yield
    except RuntimeRefusal:
        session = upload()
        for sample in samples:
            run_float_model(session, sample, session.output_names)
        raise
