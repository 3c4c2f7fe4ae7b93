"""The reader of safetensors files."""

import ml_dtypes  # noqa: F401  (it teaches NumPy the type bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from quantry.catalog.data_formats import SAFETENSORS
from quantry.engine.data.formats.array_keys import arranged
from quantry.engine.data.formats.arrays import holding
from quantry.engine.data.raw.tables import subject
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Arrays, Dataset
from quantry.errors import InputError
from quantry.files.archives import Member, natural_order
from quantry.files.wording import brief


def read_safetensors(source: DataSource) -> Dataset:
    """The arrays of one file, or a record for each of several files."""
    files = holding(SAFETENSORS, source.members, source.context)
    records = {f"file {file.name!r}": _arrays(file, source) for file in files}
    if len(records) > 1:
        return Dataset(records)
    (arrays,) = records.values()
    return arranged(arrays, source.inputs, source.context)


def _arrays(file: Member, source: DataSource) -> Arrays:
    path, arrays = file.file, {}
    if file.entry:
        file.copy_to(path := source.spool.folder / "member")
    try:
        with safe_open(path, "numpy") as opened:  # type: ignore[no-untyped-call, unused-ignore]
            keys = (Member(key, 0, path) for key in opened.keys())  # noqa: SIM118
            for key in sorted(keys, key=natural_order):
                array = opened.get_tensor(key.name)
                is_plain = array.dtype.kind in "biuf"
                arrays[key.name] = source.spool.add(array if is_plain else array.astype(np.float32))
    except (SafetensorError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            "damaged_file",
            f"The safetensors in {subject(file.name)} are damaged, or of a type that NumPy lacks "
            f"({brief(error)}). Save them again, as float32 or integers.",
        ) from error
    return arrays
