"""Telling from their keys whether arrays are whole inputs, parts of samples, or whole samples."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

from quantry.engine.context import Context
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import LABELS, UNNAMED, Arrays, Dataset
from quantry.errors import InputError

_POSITIONAL = re.compile(r"arr_\d+")


def arranged(arrays: Arrays, inputs: Mapping[str, Input], context: Context) -> Dataset:
    """The arrays of an .npz, or of a zip or folder of .npy files, as a dataset."""
    arrays = _without_top_folder(arrays, inputs)
    keys = [key for key in arrays if key != LABELS or key in inputs]
    if _each_is_a_sample(keys, arrays, inputs):
        records = {f"array {key!r}": {UNNAMED: arrays[key]} for key in keys}
    elif any(key in inputs for key in keys) or not any(key.find("/") > 0 for key in keys):
        return Dataset.of_stacks(arrays)
    else:
        records = {}
        for key in keys:
            sample, name = _sample_and_name(key, inputs)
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
    return Dataset(records, divisible=all(map(_POSITIONAL.fullmatch, arrays)))


def key_of(file_name: str, inputs: Mapping[str, Input]) -> str:
    """A file's key: no extension, and slashes for the backslashes that Windows puts in zips."""
    key = re.sub(r"\.npy\Z", "", file_name, flags=re.IGNORECASE)
    name = max((name for name in inputs if key.endswith(name)), key=len, default="")
    return key.removesuffix(name).replace("\\", "/") + name


def _sample_and_name(key: str, inputs: Mapping[str, Input]) -> tuple[str, str]:
    """Split `SAMPLE/INPUT`. Either part may hold slashes: the longest known name is taken."""
    for slash in re.finditer("/", key):
        if (name := key[slash.end() :]) in inputs or name == LABELS:
            return key[: slash.start()], name
    sample, _, name = key.rpartition("/")
    return sample, name


def _without_top_folder(arrays: Arrays, inputs: Mapping[str, Input]) -> Arrays:
    """Drop the folder that zipping put before every key, unless it numbers a lone sample."""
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
    names = {_sample_and_name(key, inputs)[1] for key in keys} | set(keys)
    if names & {*inputs, LABELS} or _are_misnamed_inputs(keys):
        return False
    if all(key.find("/") > 0 for key in keys):
        return True  # a folder for each class
    if len({len(arrays[key].shape) for key in keys}) > 1:
        return False
    return _are_numbered(keys) or all(_is_one_row(arrays[key].shape, required[0]) for key in keys)


def _are_misnamed_inputs(keys: list[str]) -> bool:
    """Whether numbered folders all hold the same names, as in `0/image`, `1/image`."""
    folders: dict[str, set[str]] = defaultdict(set)
    for folder, name in map(posixpath.split, keys):
        folders[folder].add(name)
    first, *others = folders.values()
    if "" in folders or not _are_numbered(list(folders)) or any(each != first for each in others):
        return False
    if len(first) == 1:
        return all(map(str.isdigit, folders))
    return not _are_numbered(list(first))


def _are_numbered(names: list[str]) -> bool:
    return len({re.sub(r"\d+", "0", name) for name in names}) == 1


def _is_one_row(shape: tuple[int, ...], expected: Input) -> bool:
    return shape[:1] == (1,) or (expected.dims is not None and len(shape) < len(expected.dims))
