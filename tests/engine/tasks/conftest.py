import numpy as np
import pytest
from PIL import Image

from tests.engine.tasks.folders import sentences


@pytest.fixture
def texts(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text("\n".join(sentences(160)))
    return path


@pytest.fixture
def pictures(tmp_path):
    random = np.random.default_rng(0)
    for index in range(48):
        folder = tmp_path / "pictures" / ("cat", "Hound")[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        small = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8))
        small.resize((40, 30)).save(folder / f"{index}.{('png', 'webp', 'bmp', 'tiff')[index % 4]}")
    return tmp_path / "pictures"
