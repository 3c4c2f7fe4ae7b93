"""The reader of what `quantry record` wrote: a folder of .npz files for each model."""

import hashlib
import posixpath
from dataclasses import replace

from pydantic import BaseModel, ValidationError

from quantry.catalog.data_formats import RECORDING_NOTE
from quantry.engine.data.formats.arrays import records_of_npz_files
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Dataset
from quantry.errors import InputError
from quantry.files.wording import listed, quoted

_MOST_NOTE_BYTES = 1 << 20


class _Note(BaseModel):
    model: str
    sha256: str
    inputs: list[str]


def read_recorded(source: DataSource) -> Dataset:
    """The runs of this very model, or else of the only one that has the same inputs."""
    notes = {}
    for member in source.members:
        home, name = posixpath.split(member.name)
        try:
            if name == RECORDING_NOTE:
                notes[home] = _Note.model_validate_json(member.head(_MOST_NOTE_BYTES))
        except ValidationError as error:
            message = f"{quoted(member.name)} is damaged. Record the samples again."
            raise InputError("damaged_file", message) from error
    homes = _of_this_model(notes, source)
    files = [
        m for m in source.members if posixpath.dirname(m.name) in homes and m.name.endswith(".npz")
    ]
    return Dataset(records_of_npz_files(replace(source, members=files)))


def _of_this_model(notes: dict[str, _Note], source: DataSource) -> list[str]:
    if path := source.processing.model_file:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if same := [home for home, note in notes.items() if note.sha256 == sha256]:
            return same
    required = {each.name for each in source.required}
    alike = [home for home, note in notes.items() if set(note.inputs) == source.inputs.keys()]
    alike = alike or [home for home, note in notes.items() if required <= set(note.inputs)]
    if len({notes[home].sha256 for home in alike}) == 1:
        return alike
    models = listed(note.model for note in notes.values())
    if alike:
        raise InputError(
            "recording_ambiguous",
            f"Several recorded models have this model's inputs. Give the folder of the right one "
            f"as the data: {listed(alike)}.",
        )
    raise InputError(
        "not_recorded",
        f"The recording has no samples for this model, but only for {models}. Record a program "
        "that runs this model.",
    )
