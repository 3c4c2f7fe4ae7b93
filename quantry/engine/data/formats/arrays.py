"""The readers of NumPy's files: .npy, .npz, and zips and folders of either."""

import posixpath
import re
from collections.abc import Mapping

from quantry.catalog import limits
from quantry.catalog.data_formats import NPY, ZIP, FileType
from quantry.engine.context import Context
from quantry.engine.data.formats.interface import DataSource
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import LABELS, UNNAMED, Arrays, Dataset, Spool
from quantry.errors import InputError
from quantry.files.archives import Member, check_member_count, check_unpacked_size, open_archive
from quantry.files.contents import identify, refuse_mistake
from quantry.files.wording import listed, quoted


def read_npy(source: DataSource) -> Dataset:
    """The samples of one unnamed input, stacked in a .npy file."""
    array = source.spool.add_npy(Member.of_file(source.path, UNNAMED), UNNAMED)
    return Dataset.of_stacks({UNNAMED: array})


def read_npz(source: DataSource) -> Dataset:
    """The arrays of an .npz, or of a zip or folder of .npy files, which is the same thing."""
    arrays = _arrays(source.members, source.spool, source.context, in_place=True)
    return _arranged(arrays, source.inputs, source.context)


def read_npz_files(source: DataSource) -> Dataset:
    """A record for each .npz file in a zip or folder."""
    members, inputs, spool, context = source.members, source.inputs, source.spool, source.context
    records, files, unpacked, copy = {}, 0, 0, spool.folder / "member"
    for member in _holding(ZIP, members, context):
        member.copy_to(copy)
        try:
            with open_archive(copy, "dataset") as inner:
                files, unpacked = files + len(inner), unpacked + sum(each.size for each in inner)
                check_member_count(files, "dataset")
                check_unpacked_size(unpacked, "dataset")
                records[f"file {member.name!r}"] = _inner_arrays(inner, spool, context)
        except InputError as error:
            raise InputError(error.code, f"In {quoted(member.name)}: {error.message}") from error
    if len(records) == 1:  # a whole dataset that was zipped once more
        (arrays,) = records.values()
        return _arranged(arrays, inputs, context)
    return Dataset(records)


def _inner_arrays(members: list[Member], spool: Spool, context: Context) -> Arrays:
    if arrays := _arrays(members, spool, context, in_place=False):
        return arrays
    fix = "Unpack the outer zip, and send the one inside."
    depth = 3 if any(identify(member.head()) == ZIP.name for member in members) else 2
    limits.enforce(depth, limits.ARCHIVE_NESTING, "Zips lie inside each other {} deep", fix)
    raise InputError(
        "no_samples", f"A zip inside a zip is read as an .npz, and this is none. {fix}"
    )


def _holding(file_type: FileType, members: list[Member], context: Context) -> list[Member]:
    wanted, others = [], []
    for member in members:
        head = member.head()
        if identify(head) == file_type.name:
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
    for member in _holding(NPY, members, context):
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
