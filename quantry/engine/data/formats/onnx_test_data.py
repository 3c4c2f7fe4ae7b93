"""The reader of ONNX's own layout for test data: `test_data_set_N/input_M.pb`."""

import posixpath
import re
from collections import defaultdict

from quantry.catalog.data_formats import TEST_DATA_INPUT
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Arrays, Dataset
from quantry.engine.data.tensor_files import read_tensor
from quantry.errors import InputError
from quantry.files.wording import quoted


def read_test_data(source: DataSource) -> Dataset:
    """A record for each folder.

    A tensor goes to the input that it names, or else to the one at its file's number.
    """
    records: dict[str, Arrays] = defaultdict(dict)
    by_position = dict(enumerate(source.inputs))
    for member in source.members:
        if found := re.fullmatch(TEST_DATA_INPUT, member.name):
            name, array = read_tensor(member)
            if name not in source.inputs:
                name = by_position.get(int(found["index"]), posixpath.basename(member.name))
            record = records[f"folder {found['sample']!r}"]
            if name in record:
                raise InputError(
                    "duplicate_key",
                    f"{quoted(member.name)} is a second tensor for the input {name!r}. Give each "
                    "tensor its input's name.",
                )
            record[name] = source.spool.add(array)
    return Dataset(dict(records))
