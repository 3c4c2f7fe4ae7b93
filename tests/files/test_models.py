import contextlib
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.errors import InputError
from quantry.files.models import inspect_model
from tests.files.files import (
    HOLDERS,
    LFS_POINTER,
    WEIGHT,
    matmul,
    model_bytes,
    npy,
    npz,
    refused,
    upload,
    zipped,
)


def inspect(folder, content):
    return inspect_model(upload(folder, content), siblings=False)


@pytest.mark.parametrize("zip_it", [False, True])
def test_weights_are_never_held_in_memory(tmp_path, zip_it):
    model = matmul()
    model.graph.initializer[0].raw_data = bytes(80 << 20)
    content = model.SerializeToString()
    path = upload(tmp_path, zipped({"m": content}, zipfile.ZIP_STORED) if zip_it else content)
    tracemalloc.start()
    inspect_model(path, siblings=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (8 if zip_it else 1) << 20


@pytest.mark.parametrize("held_in", HOLDERS)
def test_a_bare_upload_that_needs_external_data_is_told_to_zip_it(tmp_path, held_in):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    path = upload(tmp_path, model_bytes("w.bin", held_in))
    with refused("missing_external_data", "'w.bin'", "zip"):
        inspect_model(path, siblings=False)
    assert inspect_model(path, siblings=True).data_files == ["w.bin"]


@pytest.mark.parametrize("held_in", HOLDERS)
@pytest.mark.parametrize(
    "location", ["../w.bin", "a/../../w.bin", "/w.bin", "C:\\w", "..\\w", "", "*/_ORT_MEM_ADDR_/*"]
)
def test_external_data_must_stay_in_the_folder(tmp_path, held_in, location):
    content = zipped({"top/m.onnx": model_bytes(location, held_in), "w.bin": WEIGHT.tobytes()})
    with refused("unsafe_external_data"):
        inspect(tmp_path, content)


def test_a_link_may_not_lead_out_of_the_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "private").write_bytes(WEIGHT.tobytes())
    (folder / "w.bin").symlink_to(tmp_path / "private")
    with refused("unsafe_external_data", "w.bin"):
        inspect_model(upload(folder, model_bytes("w.bin")), siblings=True)


@pytest.mark.parametrize(
    ("members", "code", "words"),
    [
        ({"notes.txt": b"hello"}, "not_a_model", ["notes.txt"]),
        ({"a.onnx": model_bytes(), "b": model_bytes()}, "several_models", ["'a.onnx'", "'b'"]),
        ({"m.onnx": model_bytes("w.bin")}, "missing_external_data", ["'w.bin'"]),
        ({"m.onnx": model_bytes("w", length=4096), "w": b"123"}, "damaged_file", ["'w'", "4,096"]),
        ({"m.onnx": model_bytes("w", length=4096), "w": LFS_POINTER}, "lfs_pointer", ["'w'"]),
        ({"m.onnx": LFS_POINTER}, "lfs_pointer", ["'m.onnx'"]),
        ({"m.onnx": model_bytes()[:-100]}, "damaged_file", ["cut short"]),
        ({"m.onnx": model_bytes().replace(b"\n\1x", b"\n\1\xff")}, "damaged_file", ["UTF-8"]),
    ],
)
def test_a_zip_must_hold_one_whole_model(tmp_path, members, code, words):
    with refused(code, *words):
        inspect(tmp_path, zipped(members))


def test_weights_that_begin_like_a_model_are_not_a_second_model(tmp_path):
    members = {"m.onnx": model_bytes("w"), "w": b"\x08\x08\x12" + bytes(4093)}
    assert inspect(tmp_path, zipped(members)).data_files == ["w"]


@pytest.mark.parametrize("content", [npy(np.ones(3)), npz({"x": np.ones(3)}), b'[{"x": 1}]'])
def test_a_dataset_is_not_a_model(tmp_path, content):
    with refused("not_a_model", "as the dataset"):
        inspect(tmp_path, content)


def test_text_is_not_a_model(tmp_path):
    with refused("not_a_model", "torch.onnx.export"):
        inspect(tmp_path, b"Entry not found")


@given(st.integers(1, len(model_bytes()) - 1))
def test_a_model_cut_anywhere_is_refused(tmp_path_factory, length):
    with pytest.raises(InputError):
        inspect(tmp_path_factory.getbasetemp(), model_bytes()[:length])


@given(st.data())
def test_a_damaged_model_is_read_or_refused_but_never_crashes(tmp_path_factory, data):
    content = bytearray(model_bytes("w.bin", "subgraph", offset=0))
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    members = {"m.onnx": bytes(content), "w.bin": WEIGHT.tobytes()}
    with contextlib.suppress(InputError):
        assert inspect(tmp_path_factory.getbasetemp(), zipped(members)).nodes
