import gzip
import pickle
import struct
import subprocess
import sys
from functools import partial

import pytest

from quantry.files.datasets import inspect_dataset
from quantry.files.models import inspect_model
from tests.files.files import LFS_POINTER, refused, upload, zipped

INSPECTORS = [partial(inspect_model, siblings=False), inspect_dataset]


def safetensors(header_bytes):
    return struct.pack("<Q", header_bytes) + b'{"w":{"dtype":"F32"}}'.ljust(header_bytes)


MISTAKES = {
    "empty": (b"", "empty_file", "is empty"),
    "lfs": (LFS_POINTER, "lfs_pointer", "git lfs pull"),
    "html": (b"\n<!DOCTYPE html><html></html>", "html", "raw file"),
    "torch": (zipped({"net/data.pkl": b"\x80\x02", "net/data/0": b"0"}), "checkpoint", "PyTorch"),
    "old-torch": (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "checkpoint", "PyTorch"),
    "safetensors": (safetensors(64), "checkpoint", "safetensors"),
    "safetensors-like-json": (safetensors(ord("{")), "checkpoint", "safetensors"),
    "safetensors-like-pickle": (safetensors(0x0280), "checkpoint", "safetensors"),
    "safetensors-like-onnx": (safetensors(0x120808), "checkpoint", "safetensors"),
    "pickle": (pickle.dumps({"x": [1]}), "pickle", "pickle"),
    "gzip": (gzip.compress(b"x"), "unsupported_format", "Unpack it"),
    "cut-zip": (zipped({"a": b"a" * 100})[:-30], "damaged_file", "cut short"),
}


@pytest.mark.parametrize("inspect", INSPECTORS, ids=["model", "dataset"])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, inspect, mistake):
    content, code, words = MISTAKES[mistake]
    if inspect is inspect_dataset and mistake.startswith("safetensors"):
        assert inspect(upload(tmp_path, content)).format == "safetensors"
        return
    with refused(code, words):
        inspect(upload(tmp_path, content))


@pytest.mark.parametrize("inspect", INSPECTORS, ids=["model", "dataset"])
def test_a_missing_file_is_named(tmp_path, inspect):
    with refused("unreadable_file", "absent"):
        inspect(tmp_path / "absent")


def test_inspecting_loads_neither_the_runtime_nor_the_engine():
    script = (
        "import sys, quantry.files.models, quantry.files.datasets;"
        "print([m for m in ('onnxruntime', 'onnx_ir', 'quantry.engine') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
