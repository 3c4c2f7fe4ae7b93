"""Every limit is documented, admits a file that reaches it, and refuses one that passes it."""

import io
import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from pydantic import ValidationError

from quantry.catalog import limits
from quantry.files.datasets import inspect_dataset
from quantry.files.folders import ModelFolder
from quantry.files.models import inspect_model
from quantry.files.profiles import inspect_profile
from quantry.schemas.inputs import ImageRule
from tests.engine.data.signatures import Opener
from tests.engine.data.test_image_files import NOISE, saved
from tests.files.files import WEIGHT, matmul, model_bytes, npz, refused, upload, weight, zipped
from tests.files.graphs import branches, calls, chain, serialized

LIMITS = {name: limit for name, limit in vars(limits).items() if name.isupper()}
X = np.ones((4, 3), np.float32)
PROFILE = json.dumps({"version": 1, "fingerprint": "", "samples": [], "tensors": {}}).encode()
PICTURE = saved(NOISE)

model = partial(inspect_model, siblings=False)


def samples(path):
    return Opener(path.parent)({"x": ["n", 3]}, path)


def waves(path):
    return Opener(path.parent)({"x": [1, "t"]}, path)


def images(path):
    return Opener(path.parent)({"x": [1, 3, 8, 8]}, path, [{"name": "x", "image": {}}])


def large_images(path):
    return Opener(path.parent)({"x": [1, 3, 80, 80]}, path, [{"name": "x", "image": {}}])


def two_data_files():
    proto = matmul("a")
    proto.graph.initializer.append(weight("b", "spare"))
    return zipped({"m": proto.SerializeToString(), "a": WEIGHT.tobytes(), "b": WEIGHT.tobytes()})


def sound():
    file = io.BytesIO()
    soundfile.write(file, np.zeros(16_000), 8000, format="WAV")
    return file.getvalue()


def config(path):
    return ModelFolder.of(path).read("config.json")


# A limit, a reader, a file, and how much of that limit the file takes.
CASES = [
    ("TEXT_BYTES", samples, b"a,b,c\n1,2,3\n", 12),
    ("TABLE_COLUMNS", samples, b"a,b,c\n1,2,3\n", 3),
    ("AUDIO_SECONDS", waves, sound(), 2),
    ("AUDIO_RATE", waves, sound(), 8000),
    ("CONFIG_BYTES", config, zipped({"model.onnx": b"", "config.json": b"{}"}), 2),
    ("ARCHIVE_MEMBERS", inspect_dataset, npz({"x": X, "y": X, "z": X}), 3),
    ("ARCHIVE_MEMBERS", model, two_data_files(), 3),
    ("ARCHIVE_MEMBERS", samples, zipped(dict.fromkeys("ab", npz({"x": X, "y": X}))), 4),
    ("UNPACKED_BYTES", inspect_dataset, npz({"x": X, "y": X}), 2 * (128 + X.nbytes)),
    ("UNPACKED_BYTES", large_images, zipped({"a": PICTURE, "b": PICTURE}), 2 * 3 * 80 * 80),
    ("PATH_BYTES", inspect_dataset, npz({"é": X}), len("é.npy".encode())),
    ("PATH_BYTES", model, zipped({"m": model_bytes("./w"), "w": WEIGHT.tobytes()}), 3),
    ("MODEL_FILE_BYTES", model, model_bytes(), len(model_bytes())),
    ("MODEL_DATA_FILES", model, two_data_files(), 2),
    ("MODEL_NODES", model, serialized(chain(["Relu"] * 5)), 5),
    ("MODEL_NODES", model, branches(3), 4),
    ("MODEL_NODES", model, calls(levels=3, times=2), 1 + 2 + 4 + 4),
    ("MODEL_FUNCTIONS", model, calls(levels=3, times=1), 3),
    ("MODEL_NESTING", model, branches(limits.MODEL_NESTING), limits.MODEL_NESTING),
    ("MODEL_NESTING", model, calls(levels=4, times=1), 4),
    ("MODEL_FIELDS", model, serialized(chain(["Relu"])), 16),
    ("SAMPLES", samples, npz({"x": X}), 4),
    ("SAMPLE_BYTES", samples, npz({"x": X.astype(np.float64)}), 3 * 8),
    ("SAMPLE_BYTES", samples, npz({"x": X.astype(np.float16)}), 3 * 4),
    ("JSON_SAMPLE_CHARACTERS", samples, b'{"x": [1, 2, 3]}\n' * 2, 15),
    ("JSON_NESTING", inspect_dataset, b'[{"x": [[1, 2, 3]], "note": "[[[\\"[["}]', 4),
    ("JSON_NESTING", samples, b'{"x":' + b" " * 70_000 + b"[[1, 2, 3]]}", 3),
    ("JSON_NESTING", inspect_profile, PROFILE, 2),
    ("PICTURE_BYTES", images, zipped({"a": PICTURE}), len(PICTURE)),
    ("PICTURE_PIXELS", images, zipped({"a": PICTURE}), 30 * 50),
    ("PICTURE_SIDE", images, zipped({"a": PICTURE}), 50),
    ("PROFILE_BYTES", inspect_profile, PROFILE, len(PROFILE)),
]


@pytest.mark.parametrize(("name", "read", "content", "amount"), CASES, ids=[c[0] for c in CASES])
def test_a_file_may_reach_a_limit_but_not_pass_it(
    tmp_path, monkeypatch, name, read, content, amount
):
    path = upload(tmp_path, content)
    monkeypatch.setattr(limits, name, amount)
    read(path)
    monkeypatch.setattr(limits, name, amount - 1)
    with refused("too_large", f"more than {amount - 1:,}", "the limit"):
        read(path)


def test_zips_nest_no_deeper_than_a_zip_of_npz_files(tmp_path):
    content = zipped({"0.npz": npz({"x": X})})
    assert len(samples(upload(tmp_path, content))) == 4
    with refused("too_large", "'inner.zip'", f"more than {limits.ARCHIVE_NESTING} deep"):
        samples(upload(tmp_path, zipped({"inner.zip": content})))


def test_a_prepared_image_has_a_longest_side():
    ImageRule(size=limits.IMAGE_SIDE)
    with pytest.raises(ValidationError):
        ImageRule(size=limits.IMAGE_SIDE + 1)


def test_every_limit_is_tested():
    assert {case[0] for case in CASES} | {"ARCHIVE_NESTING", "IMAGE_SIDE"} == LIMITS.keys()


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/data.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) ?(\w*) \|", page.partition("## Limits")[2], re.M)
    units = {"": 1, "MiB": 1 << 20, "GiB": 1 << 30}
    assert {name.upper(): int(n.replace(",", "")) * units[u] for name, n, u in rows} == LIMITS
