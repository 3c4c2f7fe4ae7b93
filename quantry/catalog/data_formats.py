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
    signature: bytes | str | None
    """A regular expression for the file's start: bytes, or text after any leading white space.

    Plain text has none, and is whatever is left.
    """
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
    """The dataset may be a folder, a zip or a tar of such files."""
    alone: bool = False
    """The dataset may be one such file."""
    member_name: str | None = None
    """A regular expression. One member with such a name gives an archive this format."""

    @property
    def extensions(self) -> tuple[str, ...]:
        """The usual extensions of the file that is uploaded."""
        return (
            self.files.extensions if self.files and self.alone else ZIP.extensions + TAR.extensions
        )


NPY = FileType(
    "npy", "a NumPy array", (".npy",), rb"\x93NUMPY", check="quantry.files.npy:check_npy"
)
ZIP = FileType("zip", "a zip", (".npz", ".zip"), rb"PK(\x03\x04|\x05\x06)")
TAR = FileType(
    "tar", "a tar", (".tar", ".tgz", ".gz"), rb".{257}ustar|\x1f\x8b|BZh\d1AY&SY|\xfd7zXZ"
)
IMAGE = FileType(
    "image",
    "an image",
    (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"),
    rb"\xff\xd8\xff|\x89PNG\r\n|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*",
)
AUDIO = FileType(
    "audio",
    "a recording",
    (".wav", ".flac", ".mp3", ".ogg"),
    rb"(RIFF|RF64).{4}WAVE|fLaC|OggS\0|ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
)
SAFETENSORS = FileType("safetensors", "safetensors", (".safetensors",), rb'.{4}\0{4}\{\s*"')
PARQUET = FileType("parquet", "a Parquet file", (".parquet",), rb"PAR1\x15")
# A line such as "[Music] and then" is text.
JSON = FileType(
    "json",
    "JSON",
    (".json", ".jsonl"),
    r"\{|\[(?!\w[^\n,]*\]\W*\w)",
    check="quantry.files.json_text:check_json",
)
TEXT = FileType("text", "text", (".txt", ".csv", ".tsv"), None)

_READERS = "quantry.engine.data.formats"

TEST_DATA_INPUT = r"(?P<sample>(.*/)?test_data_set_\d+)/input_(?P<index>\d{1,6})\.pb"

RECORDING_NOTE = "quantry-recording.json"
"""The file that `quantry record` writes beside the samples of each model."""

_ROWS = (
    DataFormatRow(
        "images",
        "Pictures",
        "JPEG, PNG, WebP, BMP or TIFF files, each a sample. Labels come from class folders or from "
        "a `metadata.csv`.",
        f"{_READERS}.images:read_images",
        IMAGE,
        archived=True,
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
        alone=True,
    ),
    DataFormatRow(
        "json",
        "JSON or JSON Lines",
        'An array of objects such as `{"x": [[1, 2]]}` or `{"text": "Fine."}`, or one such object '
        "on each line.",
        f"{_READERS}.json_samples:read_json",
        JSON,
        archived=True,
        alone=True,
    ),
    DataFormatRow(
        "audio",
        "Recordings",
        "WAV, FLAC, MP3 or Ogg files at any rate. A `metadata.csv` may give each `file_name` its "
        "`transcription` or `label`.",
        f"{_READERS}.recordings:read_recordings",
        AUDIO,
        archived=True,
        alone=True,
    ),
    DataFormatRow(
        "text",
        "Text, CSV or TSV",
        "A sample on each line, or running text for a language model; or a table, with a sample in "
        "each row.",
        f"{_READERS}.text_files:read_text_files",
        TEXT,
        archived=True,
        alone=True,
    ),
    DataFormatRow(
        "parquet",
        "Parquet",
        "A table, with a sample in each row.",
        f"{_READERS}.parquet:read_parquet",
        PARQUET,
        archived=True,
        alone=True,
    ),
    DataFormatRow(
        "safetensors",
        "safetensors",
        "Arrays under the same keys as in an `.npz`, or one file for each sample.",
        f"{_READERS}.safetensor_files:read_safetensors",
        SAFETENSORS,
        archived=True,
        alone=True,
    ),
    DataFormatRow(
        "recording",
        "What `quantry record` wrote",
        "A folder for each model that a program ran. The job finds its own model's samples there.",
        f"{_READERS}.recorded:read_recorded",
        archived=True,
        member_name=f"(.*/)?{RECORDING_NOTE}",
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

FILE_TYPES: Mapping[str, FileType] = {
    one.name: one for one in (SAFETENSORS, *(row.files for row in _ROWS), TAR) if one
}
"""In the order in which they are tried. Safetensors start with a length, which may be any bytes."""
