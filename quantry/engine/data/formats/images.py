"""The reader of a zip or folder of JPEG and PNG files."""

from quantry.catalog.data_formats import IMAGE
from quantry.engine.data.formats.interface import DataSource
from quantry.engine.data.stored import Dataset
from quantry.files.contents import identify


def read_images(source: DataSource) -> Dataset:
    """A record for each picture, which is still to be decoded."""
    files = {
        f"image {member.name!r}": member
        for member in source.members
        if identify(member.head()) == IMAGE.name
    }
    return Dataset({name: {} for name in files}, typed=False, files=files)
