"""The reader of sound files."""

from quantry.catalog.data_formats import AUDIO
from quantry.engine.data.raw.sound import prepare_sounds
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Dataset
from quantry.files.contents import identify


def read_recordings(source: DataSource) -> Dataset:
    """A record for each recording, or for each piece of a long one."""
    files = [member for member in source.members if identify(member.head()) == AUDIO.name]
    return prepare_sounds(files, source)
