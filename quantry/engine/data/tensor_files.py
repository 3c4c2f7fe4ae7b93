"""One array in a TensorProto file, as in ONNX's own test data."""

import numpy as np
import onnx

from quantry.catalog import limits
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.npy import is_possible
from quantry.files.wording import brief, quoted


def read_tensor(member: Member) -> tuple[str, Array]:
    """The name and the values of the tensor in a file."""
    subject = quoted(member.name)
    limits.enforce(member.size, limits.SAMPLE_BYTES, f"{subject} has {{}} bytes", "Leave it out.")
    content = member.read()
    try:
        tensor = onnx.TensorProto.FromString(content)
        return str(tensor.name), _values(tensor)
    except MemoryError:
        raise
    except Exception as error:  # the parser's, or NumPy's at whatever the fields disagree on
        raise InputError(
            "damaged_file",
            f"{subject} is not a readable ONNX tensor: {brief(error)}. Write it with "
            "`onnx.save_tensor(onnx.numpy_helper.from_array(array), path)`.",
        ) from error


def _values(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == tensor.EXTERNAL:
        raise ValueError("its values are in another file")
    if not is_possible(tuple(tensor.dims), itemsize=1):
        raise ValueError("no array has its shape")
    # NumPy gives every string the room of the longest, at four bytes a character.
    longest = max(map(len, tensor.string_data), default=0)
    if 4 * longest * len(tensor.string_data) > limits.SAMPLE_BYTES:
        raise ValueError("its strings are too long")
    array: Array = onnx.numpy_helper.to_array(tensor)
    return array.astype(np.str_) if array.dtype.hasobject else array
