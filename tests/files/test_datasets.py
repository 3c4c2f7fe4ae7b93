from zipfile import ZIP_BZIP2

import numpy as np
import pytest

from quantry.files import datasets
from quantry.files.archives import open_archive
from quantry.files.datasets import inspect_dataset
from tests.files.files import model_bytes, npy, npz, refused, upload, zipped

X = np.ones((4, 3), np.float32)
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (npy(X), "npy"),
        (npz({"x": X}), "npz"),
        (zipped({"0.npz": npz({"x": X}), "README": b"hello"}), "npz-files"),
        (zipped({"m.onnx": model_bytes(), "test_data_set_0/input_0.pb": b""}), "onnx-test-data"),
        (zipped({"a.png": PNG, "b.png": PNG, "labels.npy": npy(X)}), "images"),
        (b' [{"x": 1}]\n', "json"),
        ('{"x": 1}\r\n'.encode("utf-16"), "json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_format_is_told_by_content(tmp_path, content, expected):
    assert inspect_dataset(upload(tmp_path, content)).format == expected


def test_images_are_found_between_their_annotations(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "_MEMBERS_INSPECTED", 11)
    pairs = {"json": b"{}", "png": PNG}
    content = zipped({f"{i}.{kind}": pairs[kind] for i in range(10) for kind in pairs})
    assert inspect_dataset(upload(tmp_path, content)).format == "images"


REFUSALS = {
    "model": (model_bytes(), "not_a_dataset", "as the model"),
    "zipped-model": (zipped({"m.onnx": model_bytes()}), "not_a_dataset", "as the model"),
    "one-image": (PNG, "not_a_dataset", "single image"),
    "binary": (b"a,b\0\0\1\2", "not_a_dataset", "starts with 'a,b"),
    "bzip2": (zipped({"x": npy(X)}, ZIP_BZIP2), "unsupported_format", "Deflate"),
    "empty-zip": (zipped({}), "no_samples", "no samples"),
    "other-files": (zipped({"a.dat": b"\1\2"}), "no_samples", "'a.dat'"),
    "workbook": (zipped({"xl/workbook.xml": b"<a/>"}), "unsupported_format", "as CSV"),
    "cut-npy": (npy(X)[:-1], "damaged_file", "cut short"),
    "cut-member": (zipped({"x.npy": npy(X)[:-1]}), "damaged_file", "'x'"),
    "cut-json": (b'[{"x": [1, 2', "invalid_json", "cut short"),
    "pickled-npy": (npy(np.array({"x": X})), "pickle", "numpy.savez"),
    "pickled-npz": (npz({"x": np.array([[1], [1, 2]], object)}), "pickle", "0/input_ids"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_cannot_be_a_dataset_is_refused(tmp_path, case):
    content, code, words = REFUSALS[case]
    with refused(code, words):
        inspect_dataset(upload(tmp_path, content))


def test_numbers_in_names_sort_by_value(tmp_path):
    path = upload(tmp_path, zipped(dict.fromkeys(["b", "a/10", "a/09", "a/2"], b"")))
    with open_archive(path, "dataset") as members:
        assert [member.name for member in members] == ["a/2", "a/09", "a/10", "b"]
