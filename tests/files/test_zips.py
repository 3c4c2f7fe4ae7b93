import io
import stat
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

from quantry.files import datasets
from quantry.files.archives import open_archive
from quantry.files.datasets import inspect_dataset
from tests.files.files import npy, refused, upload, zipped

MEMBERS = {"a": b"", "größe/b": b"b" * 5000, "c": bytes(range(256))}


def contents(folder, content):
    with open_archive(upload(folder, content), "dataset") as members:
        return {member.name: member.read() for member in members}


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("wide", [False, True])
def test_a_zip_reads_as_it_was_written(tmp_path, monkeypatch, compression, wide):
    if wide:  # as sizes and offsets are stored past 4 GiB
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    content = zipped(MEMBERS, compression)
    assert (b"PK\x06\x06" in content) == wide
    assert contents(tmp_path, content[:-2] + b"\x04\x00note") == MEMBERS


def test_a_symbolic_link_is_refused(tmp_path):
    link = zipfile.ZipInfo("w.bin")
    link.external_attr = stat.S_IFLNK << 16
    with refused("unsupported_format", "'w.bin'", "symbolic link"):
        contents(tmp_path, zipped({link: b"../private"}))


def test_members_may_not_share_their_bytes(tmp_path):
    content = zipped({"a": bytes(1000)}, zipfile.ZIP_STORED)
    start = content.index(b"PK\x01\x02")
    index = content[start:-22] * 2
    end = struct.pack("<4s4xHHLL2x", b"PK\x05\x06", 2, 2, len(index), start)
    with refused("damaged_file", "overlap"):
        contents(tmp_path, content[:start] + index + end)


def test_a_member_that_understates_its_size_is_not_unpacked(tmp_path):
    size = 32 << 20
    content = zipped({"a": bytes(size)}).replace(struct.pack("<L", size), struct.pack("<L", 10))

    def read():
        with refused("damaged_file"):
            contents(tmp_path, content)

    assert peak_bytes(read) < 1 << 20


def test_an_arrays_header_is_not_read_at_whatever_length_it_claims(tmp_path):
    size = 32 << 20
    path = upload(tmp_path, zipped({"x": b"\x93NUMPY\2\0" + struct.pack("<L", size) + bytes(size)}))

    def inspect():
        with refused("damaged_file"):
            inspect_dataset(path)

    assert peak_bytes(inspect) < 1 << 20


def test_an_upload_is_checked_without_holding_its_index(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "_MEMBERS_INSPECTED", 10)
    path = upload(tmp_path, zipped(dict.fromkeys(map(str, range(5000)), npy(np.ones(1)))))
    assert peak_bytes(lambda: inspect_dataset(path)) < 500_000


def test_a_member_can_be_read_in_any_order(tmp_path):
    path = upload(tmp_path, zipped(MEMBERS))
    with open_archive(path, "dataset") as members, members[1].open() as stream:
        assert stream.seek(-6, io.SEEK_END) == 250
        stream.seek(7)
        assert stream.read(2) == bytes([7, 8])
