"""Reading a profile's file."""

import json
import re
from pathlib import Path

from pydantic import ValidationError

from quantry.catalog import limits
from quantry.errors import InputError
from quantry.files.json_text import check_nesting, json_ends, slip_at, without_repeats
from quantry.files.wording import brief
from quantry.schemas.profile import ProfileFile

# Parsing takes some tens of times a file's size, and a few hundred times if it is full of faults.
_PARSED_AT_UPLOAD_BYTES = 128 << 10
_OBJECT = re.compile(r"\{")
_OBJECT_WITH_A_KNOWN_KEY = re.compile(rf'\{{\s*"({"|".join(ProfileFile.model_fields)})"')


def inspect_profile(path: Path) -> None:
    """Check a profile in bounded memory. A large one's values are checked when a job reads them."""
    if _checked_size(path) <= _PARSED_AT_UPLOAD_BYTES:
        read_profile(path)
        return
    start, end = json_ends(path)
    _check_start(start, _OBJECT_WITH_A_KNOWN_KEY)
    if not end.endswith("}"):
        raise _invalid("it is cut short")


def read_profile(path: Path) -> ProfileFile:
    """Parse and validate a profile's file."""
    _checked_size(path)
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
        _check_start(text.lstrip(), _OBJECT)
        return ProfileFile.model_validate(json.loads(text, object_pairs_hook=without_repeats))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part)[:120] for part in first["loc"])
        raise _invalid(": ".join(filter(None, (place, first["msg"])))) from error
    except UnicodeError as error:
        raise _invalid("it is not UTF-8 text") from error
    except json.JSONDecodeError as error:
        raise _invalid(str(error), slip_at(error.doc, error.pos)) from error
    except (ValueError, OSError) as error:
        raise _invalid(str(error)) from error


def _check_start(text: str, expected: re.Pattern[str]) -> None:
    if not expected.match(text):
        raise _invalid(f"it starts with {text[:16]!r}" if text else "it is empty", slip_at(text, 0))
    check_nesting(text, "The profile")


def _checked_size(path: Path) -> int:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError("invalid_profile", f"Cannot read the profile: {error}.") from error
    fix = "Leave it out and calibrate on the data."
    limits.enforce(size, limits.PROFILE_BYTES, "The profile has {} bytes", fix)
    return size


def _invalid(cause: str, fix: str | None = None) -> InputError:
    fix = fix or "A profile is the JSON file that `quantry profile` writes."
    return InputError("invalid_profile", f"This is not a valid profile ({brief(cause)}). {fix}")
