"""What a file is, judged by its first bytes: an upload has no name to go by."""

import json
import re
from pathlib import Path
from typing import Literal, cast

from quantry.catalog.data_formats import FILE_TYPES, SAFETENSORS, TAR, ZIP
from quantry.errors import InputError

ONNX, UNKNOWN = "onnx", "unknown"
"""What a file can be besides one of the types in `FILE_TYPES`."""
Role = Literal["model", "dataset"]

# One block of a tar archive, whose signature lies deepest.
HEAD_BYTES = 512

ADVICE: dict[Role, str] = {
    "model": "Export the model to ONNX (from PyTorch, with `torch.onnx.export`) and send that.",
    "dataset": "Save the samples with `numpy.savez(file, INPUT=array)`, one array for each input.",
}

_SAFETENSORS = cast(bytes, SAFETENSORS.signature)
# The IR version, then the tag of any other field of a ModelProto.
_MODEL = rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42\x72]"

_LFS_FIX = "Run `git lfs pull`, or download the file itself, and send that."
_HTML_FIX = (
    "A download probably saved an error page or the file's web page: use the link to the raw file."
)
SPREADSHEET_FIX = "Save the sheet as CSV, and send that."
_ARCHIVE_FIX = "Unpack it, and send the file inside or a zip."

# Signature, code, what it is, and the fix where that is not the role's usual advice.
_MISTAKES: list[tuple[bytes, str, str, str | None]] = [
    (rb"version https://git-lfs", "lfs_pointer", "a Git LFS pointer, not its content", _LFS_FIX),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body)", "html", "an HTML page", _HTML_FIX),
    (_SAFETENSORS, "checkpoint", "a safetensors checkpoint", None),
    (rb"\x80\x02\x8a\x0al\xfc\x9c", "checkpoint", "a PyTorch checkpoint", None),
    (rb"GGUF", "checkpoint", "a GGUF checkpoint", None),
    (rb"\x80[\x02-\x05]", "pickle", "a Python pickle, which is unsafe to load", None),
    (rb".{4}TFL3", "unsupported_format", "a TensorFlow Lite model", None),
    (rb".{4}ORTM", "unsupported_format", "a model in ONNX Runtime's .ort format", None),
    (rb"\x89HDF", "unsupported_format", "an HDF5 file", None),
    (rb"PAR1", "unsupported_format", "a Parquet file", None),
    (rb"\x1f\x8b", "unsupported_format", "a gzip archive", _ARCHIVE_FIX),
    (rb".{257}ustar", "unsupported_format", "a tar archive", _ARCHIVE_FIX),
    (rb"\xd0\xcf\x11\xe0", "unsupported_format", "an Office document", SPREADSHEET_FIX),
    (rb"7z\xbc\xaf|Rar!|\xfd7zXZ|BZh\d", "unsupported_format", "not a zip archive", _ARCHIVE_FIX),
]


def identify(head: bytes) -> str:
    """The type of the file that starts with these bytes: of `FILE_TYPES`, `ONNX` or `UNKNOWN`."""
    if re.match(_MODEL, head) and not re.match(_SAFETENSORS, head, re.DOTALL):
        return ONNX
    text = _decoded(head).lstrip()
    for name, file_type in FILE_TYPES.items():
        start = file_type.signature
        if isinstance(start, bytes) and re.match(start, head, re.DOTALL):
            return name
        if isinstance(start, str) and re.match(start, text):
            return name
    return UNKNOWN


def is_text(head: bytes) -> bool:
    """Whether a file that starts with these bytes, and has no other type, is plain text."""
    return bool(head) and not re.search(r"[\0-\x08\x0e-\x19\x1c-\x1f]", _decoded(head))


def _decoded(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), errors="replace")


def refuse_mistake(head: bytes, role: Role, subject: str) -> None:
    """Raise if these are the first bytes of something that people often send by mistake."""
    if not head:
        raise InputError(
            "empty_file", f"{subject} is empty. Check that it was saved or downloaded in full."
        )
    for signature, code, what, fix in _MISTAKES:
        if re.match(signature, head, re.DOTALL):
            raise InputError(code, f"{subject} is {what}. {fix or ADVICE[role]}")


def identify_file(path: Path, role: Role) -> str:
    """The type of a file, as `identify` names it. Common mistakes are refused by name."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(
            "unreadable_file", f"Cannot read the {role} {str(path)!r}: {error.strerror}."
        ) from error
    content = identify(head)
    if content == UNKNOWN or (role == "model" and content not in (ONNX, ZIP.name, TAR.name)):
        refuse_mistake(head, role, f"The {role} file")
    return content
