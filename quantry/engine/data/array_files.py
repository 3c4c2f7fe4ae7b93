"""Datasets of arrays: .npz, zips and folders of .npy or .npz files, and ONNX test data."""

import posixpath
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from quantry.engine.arrays import Array
from quantry.engine.context import Context
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import LABELS, UNNAMED, Arrays, Dataset, Spool
from quantry.errors import InputError
from quantry.formats import limits
from quantry.formats.archives import Member, open_archive
from quantry.formats.contents import Content, identify, refuse_mistake
from quantry.formats.datasets import TEST_DATA_INPUT
from quantry.formats.wording import listed


def read_npz(
    members: list[Member], inputs: Mapping[str, Input], spool: Spool, context: Context
) -> Dataset:
    return _arranged(_arrays(members, spool, context, in_place=True), inputs, context)


def read_npz_files(
    members: list[Member], inputs: Mapping[str, Input], spool: Spool, context: Context
) -> Dataset:
    records, unpacked, copy = {}, 0, spool.folder / "member"
    for member in _holding("zip", members, context):
        with member.open() as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        try:
            with open_archive(copy, "dataset") as inner:
                unpacked += sum(each.size for each in inner)
                if unpacked > limits.UNPACKED_BYTES:
                    message = f"The dataset unpacks to more than {limits.UNPACKED_BYTES:,} bytes."
                    raise InputError("too_large", message)
                records[f"file {member.name!r}"] = _arrays(inner, spool, context, in_place=False)
        except InputError as error:
            raise InputError(error.code, f"In {member.name!r}: {error.message}") from error
    if len(records) == 1:  # a whole dataset that was zipped once more
        (arrays,) = records.values()
        return _arranged(arrays, inputs, context)
    return Dataset(records)


def read_test_data(members: list[Member], inputs: Mapping[str, Input], spool: Spool) -> Dataset:
    """A tensor goes to the input that it names, or else to the one at its file's number."""
    records: dict[str, Arrays] = defaultdict(dict)
    by_position = dict(enumerate(inputs))
    for member in members:
        if found := TEST_DATA_INPUT.fullmatch(member.name):
            name, array = _tensor(member)
            if name not in inputs:
                name = by_position.get(int(found["index"]), posixpath.basename(member.name))
            records[f"folder {found['sample']!r}"][name] = spool.add(array)
    return Dataset(dict(records))


def _tensor(member: Member) -> tuple[str, Array]:
    try:
        if member.size > limits.SAMPLE_BYTES:
            raise ValueError("it is too large")
        with member.open() as stream:
            tensor = onnx.TensorProto.FromString(stream.read())
        if tensor.data_location == tensor.EXTERNAL:
            raise ValueError("its values are in another file")
        array = onnx.numpy_helper.to_array(tensor)
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            "damaged_file",
            f"{member.name!r} is not a readable ONNX tensor: {error}. Write it with "
            "`onnx.save_tensor(onnx.numpy_helper.from_array(array), path)`.",
        ) from error
    return tensor.name, array.astype(np.str_) if array.dtype.hasobject else array


def _holding(content: Content, members: list[Member], context: Context) -> list[Member]:
    wanted, others = [], []
    for member in members:
        head = member.head()
        if identify(head) == content:
            wanted.append(member)
            continue
        if member.name.endswith((".npy", ".npz")):
            refuse_mistake(head, "dataset", f"{member.name!r} in the dataset")
        others.append(member.name)
    if others:
        context.warn("files_skipped", f"Files that are not samples were skipped: {listed(others)}.")
    return wanted


def _arrays(members: list[Member], spool: Spool, context: Context, in_place: bool) -> Arrays:
    arrays = {}
    for member in _holding("npy", members, context):
        key = member.name.removesuffix(".npy")
        if key in arrays:
            raise InputError("duplicate_key", f"The data holds {key!r} twice. Keep only one.")
        arrays[key] = spool.add_npy(member, key, in_place)
    return arrays


def _arranged(arrays: Arrays, inputs: Mapping[str, Input], context: Context) -> Dataset:
    """Tell from the keys whether arrays are whole inputs, parts of samples, or whole samples."""
    arrays = _without_top_folder(arrays, inputs)
    keys = [key for key in arrays if key != LABELS or key in inputs]
    if _each_is_a_sample(keys, arrays, inputs):
        records = {f"array {key!r}": {UNNAMED: arrays[key]} for key in keys}
    elif any(key in inputs for key in keys) or not any(key.find("/") > 0 for key in keys):
        return Dataset.of_stacks(arrays)
    else:
        records = {}
        for key in keys:
            sample, _, name = key.partition("/")
            if sample and name:
                records.setdefault(f"sample {sample!r}", {})[name] = arrays[key]
            else:
                context.warn("extra_keys", f"The key {key!r} belongs to no sample, and is ignored.")
    if LABELS in arrays and LABELS not in inputs:
        labels = arrays[LABELS]
        if labels.shape[:1] != (len(records),):
            raise InputError(
                "labels_mismatch",
                f"The data has {len(records)} samples but `labels` has shape "
                f"{list(labels.shape)}. Give one label for each sample, or leave `labels` out.",
            )
        for index, record in enumerate(records.values()):
            record[LABELS] = labels.row(index)
    return Dataset(records)


def _without_top_folder(arrays: Arrays, inputs: Mapping[str, Input]) -> Arrays:
    """Zipping a folder puts its name before every key. A number there names a lone sample."""
    while not any(key in inputs for key in arrays):
        tops = {key.partition("/")[0] if "/" in key else "" for key in arrays}
        if len(tops) != 1 or not (top := tops.pop()):
            break
        inner = {key.partition("/")[2]: array for key, array in arrays.items()}
        if top.isdigit() and any(key in inputs for key in inner):
            break
        arrays = inner
    return arrays


def _each_is_a_sample(keys: list[str], arrays: Arrays, inputs: Mapping[str, Input]) -> bool:
    """Whether this is a zip of one .npy file a sample, which is built just like an .npz."""
    required = [each for each in inputs.values() if each.required]
    if len(required) != 1 or len(keys) < 2:
        return False
    if all(key.isdigit() for key in keys):
        return True
    names = {key.partition("/")[2] for key in keys} | set(keys)
    if names & inputs.keys() or len({len(arrays[key].shape) for key in keys}) > 1:
        return False
    if len({posixpath.basename(key) for key in keys}) < len(keys) and all(
        key.partition("/")[0].isdigit() for key in keys
    ):
        return False  # `0/name`, `1/name`: samples whose input is misnamed
    numbered = len({re.sub(r"\d+", "0", key) for key in keys}) == 1
    return numbered or all(_is_one_row(arrays[key].shape, required[0]) for key in keys)


def _is_one_row(shape: tuple[int, ...], expected: Input) -> bool:
    return shape[:1] == (1,) or (expected.dims is not None and len(shape) < len(expected.dims))
