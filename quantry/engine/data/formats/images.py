"""The reader of a zip or folder of pictures."""

from quantry.catalog.data_formats import IMAGE
from quantry.engine.data.raw.pictures import prepare_pictures
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Dataset
from quantry.files.contents import identify


def read_images(source: DataSource) -> Dataset:
    """A record for each picture."""
    files = [member for member in source.members if identify(member.head()) == IMAGE.name]
    return prepare_pictures(files, source)
