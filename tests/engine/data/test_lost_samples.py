"""Files that hold more than a plain reader would see are read whole, or refused."""

import io
import warnings
import zipfile

import numpy as np
import onnx_ir as ir
import pytest
from onnx import numpy_helper

from tests.engine.data.signatures import assert_same, counting, taking
from tests.files.files import npy, npz, refused, zipped

MODEL = {"x": ["n", 3]}
X = counting(12, 3) + 1


def values(samples):
    return np.concatenate([sample.feed["x"].reshape(-1, 3) for sample in samples])


@pytest.mark.parametrize(("dims", "runs"), [(["n", 3], 12), ([1, 3], 12), ([3], 12), ([4, 3], 3)])
@pytest.mark.parametrize(
    "data",
    [npz({"arr_0": X[:9], "arr_1": X[9:]}), npy(np.asfortranarray(X[:9])) + npy(X[9:])],
    ids=["savez", "appended"],
)
def test_unnamed_stacks_are_joined(load, dims, runs, data):
    samples = load({"x": dims}, data)
    assert len(samples) == runs
    assert_same(values(samples), X)


def test_joining_is_said_and_leaves_sequences_whole(load):
    data = {"arr_0": X[:9], "arr_1": X[9:]}
    load(MODEL, data)
    assert "hold 12 samples" in load.warnings["arrays_joined"]
    pooling = taking(MODEL)
    pooling.graph.outputs.append(ir.Value(name="y", shape=ir.Shape([1, 5])))
    for model in ({"x": ["frames", 3]}, {"x": [1, "t", 3]}, pooling):
        assert (len(load(model, data)), load.warnings) == (2, {})


def test_unnamed_inputs_and_labels_are_refused(load):
    with refused("missing_inputs", "Name the arrays"):
        load(MODEL, {"arr_0": X, "arr_1": X[:, 0]})
    with refused("shape_mismatch", "Array 1 of the file"):
        load(MODEL, npy(X) + npy(X[:, 0]))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_appended_arrays_in_a_zip_are_refused(load, method):
    with refused("appended_arrays", "'x.npy'"):
        load(MODEL, zipped({"x.npy": npy(X) + npy(X)}, method))


def test_rows_that_the_header_does_not_count_are_refused(load):
    with refused("damaged_file", "144 bytes"):
        load(MODEL, npy(X) + X.tobytes())
    with refused("damaged_file", "cut short"):
        load(MODEL, npy(X) + npy(X)[:-4])


def test_two_archives_in_one_file_are_refused(load):
    twice = io.BytesIO()
    np.savez(twice, x=X)
    np.savez(twice, x=-X)
    for content in (twice.getvalue(), npz({"x": X}) + npz({"x": -X})):
        with refused("damaged_file", "several were written to one file"):
            load(MODEL, content)


def test_two_files_of_one_name_are_refused(load):
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(content, "w") as archive:
        for name, row in zip("aba", X, strict=False):
            archive.writestr(f"{name}.npz", npz({"x": row}))
    with refused("duplicate_key", "'a.npz'"):
        load(MODEL, content.getvalue())


def test_two_tensors_for_one_input_are_refused(load):
    tensor = numpy_helper.from_array(X, "x").SerializeToString()
    with refused("duplicate_key", "input_1.pb"):
        load(MODEL, zipped({f"test_data_set_0/input_{i}.pb": tensor for i in range(2)}))


def test_linked_folders_are_read_once_and_a_broken_link_is_refused(load, tmp_path):
    data = tmp_path / "data"
    for folder, rows in ((data / "cat", X[:6]), (tmp_path / "elsewhere", X[6:])):
        folder.mkdir(parents=True)
        for index, row in enumerate(rows):
            np.save(folder / f"{index}.npy", row)
    (data / "dog").symlink_to(tmp_path / "elsewhere")
    (data / "cat/up").symlink_to(data)
    assert_same(values(load(MODEL, data)), X)
    (data / "cat/9.npy").symlink_to(tmp_path / "lost")
    with refused("unreadable_file", "9.npy"):
        load(MODEL, data)
