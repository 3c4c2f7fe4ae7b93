"""The formats that a dataset can have.

A row says how a format is recognised and which function reads it. Uploads have no names to go by,
so a file's type is told from its first bytes. A new format is a row here and a module with its
reader, whose interface is `quantry.engine.data.formats.interface.Reader`.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class FileType:
    """A kind of file that holds samples."""

    name: str
    description: str
    """What a message calls such a file."""
    extensions: tuple[str, ...]
    """The usual ones, for file pickers and messages. They never decide what a file is."""
    signature: bytes | str
    """A regular expression for the file's start: bytes, or text after any leading white space."""
    check: str | None = None
    """A function, as `module:name`, that refuses a damaged file at upload without reading it all.

    It takes a `quantry.files.archives.Member`, and must not import the engine.
    """


@dataclass(frozen=True)
class DataFormatRow:
    """One way to lay samples out in files."""

    name: str
    label: str
    description: str
    reader: str
    """The function that reads it, as `module:name`."""
    files: FileType | None = None
    """The type of the dataset's file or, in an archive, of most of its members."""
    archived: bool = False
    """The dataset is a zip or a folder."""
    preparer: str | None = None
    """The function, as `module:name`, that turns its records into tensors if they are not yet."""
    member_name: str | None = None
    """A regular expression. One member with such a name gives an archive this format."""

    @property
    def extensions(self) -> tuple[str, ...]:
        """The usual extensions of the file that is uploaded."""
        return (ZIP if self.archived or self.files is None else self.files).extensions


NPY = FileType(
    "npy", "a NumPy array", (".npy",), rb"\x93NUMPY", check="quantry.files.npy:check_npy"
)
ZIP = FileType("zip", "a zip", (".npz", ".zip"), rb"PK(\x03\x04|\x05\x06)")
IMAGE = FileType("image", "an image", (".jpg", ".jpeg", ".png"), rb"\xff\xd8\xff|\x89PNG\r\n")
JSON = FileType(
    "json", "JSON", (".json", ".jsonl"), r"[\[{]", check="quantry.files.json_text:check_json"
)

_READERS = "quantry.engine.data.formats"

TEST_DATA_INPUT = r"(?P<sample>(.*/)?test_data_set_\d+)/input_(?P<index>\d{1,6})\.pb"

_ROWS = (
    DataFormatRow(
        "images",
        "Zip of JPEG or PNG files",
        "One picture for each sample, prepared as the recipe's `inputs[].image` says.",
        f"{_READERS}.images:read_images",
        IMAGE,
        archived=True,
        preparer="quantry.engine.data.pictures:prepare_pictures",
    ),
    DataFormatRow(
        "npz",
        "`.npz`, or a zip of `.npy` files",
        "One array for each input, with the samples along axis 0; or arrays under keys "
        "`SAMPLE/INPUT`, each as the model takes it; or one array for each sample.",
        f"{_READERS}.arrays:read_npz",
        NPY,
        archived=True,
    ),
    DataFormatRow(
        "npz-files",
        "Zip of `.npz` files",
        "One file for each sample, with an array for each input.",
        f"{_READERS}.arrays:read_npz_files",
        ZIP,
        archived=True,
    ),
    DataFormatRow(
        "npy",
        "`.npy`",
        "The samples of a model with one input, along axis 0.",
        f"{_READERS}.arrays:read_npy",
        NPY,
    ),
    DataFormatRow(
        "json",
        "JSON or JSON Lines",
        'An array of objects such as `{"x": [[1, 2]]}`, or one such object on each line.',
        f"{_READERS}.json_samples:read_json",
        JSON,
    ),
    DataFormatRow(
        "onnx-test-data",
        "Zip of ONNX test data",
        "`test_data_set_N/input_M.pb`. A tensor goes to the input that it names, or else to input "
        "number M.",
        f"{_READERS}.onnx_test_data:read_test_data",
        archived=True,
        member_name=TEST_DATA_INPUT,
    ),
)

DATA_FORMATS: Mapping[str, DataFormatRow] = {row.name: row for row in _ROWS}
"""Where an archive holds equally many files of two formats, the earlier is taken."""

FILE_TYPES: Mapping[str, FileType] = {row.files.name: row.files for row in _ROWS if row.files}
