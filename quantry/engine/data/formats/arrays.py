"""The readers of NumPy's files: .npy, .npz, and zips and folders of either."""

from quantry.catalog import limits
from quantry.catalog.data_formats import NPY, ZIP, FileType
from quantry.engine.context import Context
from quantry.engine.data.batches import check_sample_count
from quantry.engine.data.formats.array_keys import arranged, key_of
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import UNNAMED, Arrays, Dataset
from quantry.errors import InputError
from quantry.files.archives import Member, check_member_count, check_unpacked_size, open_archive
from quantry.files.contents import identify, refuse_mistake
from quantry.files.wording import listed, quoted


def read_npy(source: DataSource) -> Dataset:
    """The samples of one unnamed input in a .npy file: stacked, or appended one after another."""
    arrays = []
    for array in source.spool.add_appended(Member.of_file(source.path, UNNAMED), UNNAMED):
        arrays.append(array)
        check_sample_count(len(arrays))
    if len(arrays) == 1:
        return Dataset.of_stacks({UNNAMED: arrays[0]})
    records = {f"array {i} of the file": {UNNAMED: array} for i, array in enumerate(arrays)}
    return Dataset(records, divisible=True)


def read_npz(source: DataSource) -> Dataset:
    """The arrays of an .npz, or of a zip or folder of .npy files, which is the same thing."""
    arrays = _arrays(source.members, source, in_place=True)
    return arranged(arrays, source.inputs, source.context)


def read_npz_files(source: DataSource) -> Dataset:
    """A record for each .npz file in a zip or folder."""
    records = records_of_npz_files(source)
    if len(records) == 1:  # a whole dataset that was zipped once more
        (arrays,) = records.values()
        return arranged(arrays, source.inputs, source.context)
    return Dataset(records)


def records_of_npz_files(source: DataSource) -> dict[str, Arrays]:
    """The arrays of each .npz file."""
    members, spool, context = source.members, source.spool, source.context
    records, files, unpacked, copy = {}, 0, 0, spool.folder / "member"
    for member in holding(ZIP, members, context):
        member.copy_to(copy)
        try:
            with open_archive(copy, "dataset") as inner:
                files, unpacked = files + len(inner), unpacked + sum(each.size for each in inner)
                check_member_count(files, "dataset")
                check_unpacked_size(unpacked, "dataset")
                records[f"file {member.name!r}"] = _inner_arrays(inner, source)
        except InputError as error:
            raise InputError(error.code, f"In {quoted(member.name)}: {error.message}") from error
    return records


def _inner_arrays(members: list[Member], source: DataSource) -> Arrays:
    if arrays := _arrays(members, source, in_place=False):
        return arrays
    fix = "Unpack the outer zip, and send the one inside."
    depth = 3 if any(identify(member.head()) == ZIP.name for member in members) else 2
    limits.enforce(depth, limits.ARCHIVE_NESTING, "Zips lie inside each other {} deep", fix)
    raise InputError(
        "no_samples", f"A zip inside a zip is read as an .npz, and this is none. {fix}"
    )


def holding(file_type: FileType, members: list[Member], context: Context) -> list[Member]:
    """The files of this type. The others are named in a warning."""
    wanted, others = [], []
    for member in members:
        head = member.head()
        if identify(head) == file_type.name:
            wanted.append(member)
            continue
        if member.name.lower().endswith((".npy", ".npz")):
            refuse_mistake(head, "dataset", f"{member.name!r} in the dataset")
        others.append(member.name)
    if others:
        context.warn("files_skipped", f"Files that are not samples were skipped: {listed(others)}.")
    return wanted


def _arrays(members: list[Member], source: DataSource, in_place: bool) -> Arrays:
    arrays = {}
    for member in holding(NPY, members, source.context):
        key = key_of(member.name, source.inputs)
        if key in arrays:
            raise InputError("duplicate_key", f"The data holds {key!r} twice. Keep only one.")
        arrays[key] = source.spool.add_npy(member, key, in_place)
    return arrays
