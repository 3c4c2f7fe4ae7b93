import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx_ir as ir
import pytest
from onnx import numpy_helper

from tests.engine.data.signatures import assert_same, counting, taking
from tests.files.files import model_bytes, npy, npz, refused, zipped

MODEL = {"x": ["n", 3]}
X = counting(12, 3) / 4
ROWS = list(enumerate(X[:, None]))

FORMS = {
    "npz": npz({"x": X}),
    "compressed": npz({"x": X}, np.savez_compressed),
    "fortran": npz({"x": np.asfortranarray(X)}),
    "big-endian": npz({"x": X.astype(">f4")}),
    "fortran-big-endian": npy(np.asfortranarray(X.astype(">f4"))),
    "appended-rows": b"".join(npy(row) for _, row in ROWS),
    "appended-vectors": b"".join(map(npy, X)) + b"\n",
    "upper-case": zipped({"x.NPY": npy(X), "desktop.ini": b"["}),
    "backslashes": zipped({"data\\x.npy": npy(X), "__MACOSX\\data\\._x.npy": b"\0\5"}),
    "backslash-samples": zipped({f"data\\{i}\\x.npy": npy(row) for i, row in ROWS}),
    "class-folders": zipped({f"{'ab'[i // 6]}/{i % 6}.npy": npy(row) for i, row in ROWS}),
    "numbered-classes": zipped({f"d/{i // 6}/s{i % 6}.npy": npy(row) for i, row in ROWS}),
    "classes-of-any-names": zipped(
        {f"{i // 5}/{'abcdefghijkl'[i]}.Npy": npy(row[0] if i % 2 else row) for i, row in ROWS}
    ),
    "classes-of-sample-folders": zipped({f"{'ab'[i // 6]}/{i}/x.npy": npy(r) for i, r in ROWS}),
    "unnamed": npz({"arr_0": X}),
    "npy": npy(X),
    "sample-keys": npz({f"{i}/x": row for i, row in reversed(ROWS)}),
    "named-samples": npz({f"photo-{i}/x": row for i, row in ROWS}),
    "unnamed-samples": npz({f"arr_{i}": row for i, row in ROWS}),
    "npy-files": zipped({f"{i}.npy": npy(row) for i, row in ROWS}),
    "npy-files-by-name": zipped({f"{'abcdefghijkl'[i]}.npy": npy(row[0]) for i, row in ROWS}),
    "npy-files-in-folder": zipped(
        {f"data/s{i}.npy": npy(row) for i, row in ROWS} | {"__MACOSX/data/._s0.npy": b"\0\5"}
    ),
    "npz-files": zipped({f"data/{i}.npz": npz({"x": row}) for i, row in ROWS}),
    "sample-folders": zipped({f"data/{i}/x.npy": npy(row) for i, row in ROWS}),
    "zipped-npz": zipped({"calibration.npz": npz({"x": X})}),
    "zipped-folder": zipped({"data/x.npy": npy(X)}),
    "test-data": zipped(
        {"m/model.onnx": model_bytes(), "m/test_data_set_0/output_0.pb": b""}
        | {
            f"m/test_data_set_{i}/input_0.pb": numpy_helper.from_array(row).SerializeToString()
            for i, row in ROWS
        }
    ),
    "json": json.dumps([{"x": row.tolist()} for _, row in ROWS]).encode(),
    "json-lines": "\n".join(json.dumps({"x": row.tolist()}) for row in X).encode(),
    "json-object": json.dumps({"x": X.tolist()}).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_samples(load, form):
    digests = load(MODEL, {"x": X}).digests
    samples = load(MODEL, FORMS[form])
    assert len(samples) == len(set(digests)) == 12
    for sample, (_, row) in zip(samples, ROWS, strict=True):
        assert_same(sample.feed["x"], row)
    assert samples.digests == digests
    assert load.warnings == {}


def test_a_digest_never_changes(load):
    (digest,) = load(MODEL, {"x": X[:1]}).digests
    assert digest == "be28626ebf967d0f52d30064376de9edb4c77c14c5ab9f0f4eabc290da0e5704"


def test_a_folder_of_arrays_works_like_its_zip(load, tmp_path):
    (tmp_path / "data").mkdir()
    for i, row in ROWS:
        np.save(tmp_path / f"data/{i}.npy", row)
    assert load(MODEL, tmp_path / "data").digests == load(MODEL, {"x": X}).digests


def test_onnx_test_data_goes_by_name_before_position(load):
    def tensor(value, name):
        return numpy_helper.from_array(np.float32([value]), name).SerializeToString()

    members = {"test_data_set_0/input_0.pb": tensor(2, "b")}
    members["test_data_set_0/input_1.pb"] = tensor(1, "a")
    assert load({"a": [1], "b": [1]}, zipped(members))[0].feed == {"a": [1], "b": [2]}


@pytest.mark.parametrize("name", ["input:0", "/a/b", "a/b", "0", "../up", "a\\b", "größe", "x.npy"])
@pytest.mark.parametrize("per_sample", [False, True])
def test_any_input_name_works_as_a_key(load, tmp_path, name, per_sample):
    data = {f"{i}/{name}": row for i, row in ROWS} if per_sample else {name: X}
    assert_same(load({name: ["n", 3]}, data)[11].feed[name], X[11:])
    assert not (tmp_path.parent / "up.npy").exists()


def test_nan_ragged_and_empty_samples_work(load):
    arrays = [np.full((1, length, 2), np.nan, np.float32) for length in (0, 3, 1)]
    samples = load({"x": [1, "t", 2]}, {f"{i}/x": array for i, array in enumerate(arrays)})
    for sample, array in zip(samples, arrays, strict=True):
        assert_same(sample.feed["x"], array)


def test_extra_keys_are_a_warning(load):
    assert list(load(MODEL, {"x": X, "paths": np.array(["a"])})[0].feed) == ["x"]
    assert "'paths'" in load.warnings["extra_keys"]


@pytest.mark.parametrize(
    "data",
    [
        {f"s{i}/{key}": X[:1] for i in "01" for key in ("images", "masks")},
        {"images": X},
        {"images": X, "labels": X[:, 0]},
        {"0/images": X[:1], "1/images": X[:1]},
    ],
)
def test_a_misnamed_key_lists_both_sets_of_names(load, data):
    with refused("missing_inputs", "'images'", "takes 'x'"):
        load(MODEL, data)


def test_a_key_missing_from_one_sample_names_it(load):
    with refused("missing_inputs", "Sample '1' lacks 'y'"):
        load({"x": [3], "y": [3]}, {"0/x": X[0], "0/y": X[0], "1/x": X[0]})


def test_one_unnamed_array_cannot_feed_two_inputs(load):
    with refused("missing_inputs", "'arr_0'", "'x', 'y'"):
        load({"x": ["n", 3], "y": ["n", 3]}, npy(X))


@pytest.mark.parametrize("data", [{"x": X[:0]}, {"x": np.array([])}, npy(X[:0]), b"[]"])
def test_no_samples_are_refused(load, data):
    with refused("no_samples"):
        load(MODEL, data)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("an array was unpickled",)


def test_pickled_arrays_are_never_unpickled(load):
    inner = npz({"x": np.array([Trap()])})
    for content in (inner, zipped({"0.npz": inner, "1.npz": inner})):
        with refused("pickle", "numpy.savez"):
            load(MODEL, content)


def test_a_flipped_bit_is_noticed(load):
    content = bytearray(npz({"x": counting(4000, 3)}))
    content[30_000] ^= 1
    with refused("damaged_file", "CRC"):
        load(MODEL, bytes(content))


def test_initializers_listed_as_inputs_are_not_required(load):
    model = taking({"x": ["n", 3], "w": [3]})
    model.graph.inputs[1].const_value = ir.tensor(X[0], name="w")
    model.graph.register_initializer(model.graph.inputs[1])
    assert list(load(model, npy(X))[0].feed) == ["x"]


def test_a_sequence_input_is_refused(load):
    model = taking(MODEL)
    model.graph.inputs[0].type = ir.SequenceType(ir.TensorType(ir.DataType.FLOAT))
    with refused("unsupported_input", "'x' is a sequence"):
        load(model, {"x": X})


def test_an_optional_input_may_be_left_out(load):
    model = taking({"x": ["n", 3], "hint": ["n", 3]})
    model.graph.inputs[1].type = ir.OptionalType(ir.TensorType(ir.DataType.FLOAT))
    assert list(load(model, {"x": X})[0].feed) == ["x"]
    assert list(load(model, {"x": X, "hint": X})[0].feed) == ["x", "hint"]


def test_threads_can_read_at_once(load):
    samples = load(MODEL, FORMS["compressed"])
    with ThreadPoolExecutor(4) as pool:
        read = [sample.feed["x"] for sample in pool.map(samples.read, list(range(12)) * 20)]
    assert_same(np.concatenate(read), np.tile(X, (20, 1)))


MEASURE = """
import pathlib, re, sys
from tests.engine.data.signatures import Opener
folder = pathlib.Path(sys.argv[1])
for name in ("few.npz", "many.npz", "compressed.npz"):
    for sample in Opener(folder)({"x": ["n", 65536]}, folder / name):
        sample.feed["x"].sum()
    print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_resident_memory_does_not_grow_with_the_samples(tmp_path):
    many = np.ones((200, 65536), np.float32)
    np.savez(tmp_path / "few.npz", x=many[:20])
    np.savez(tmp_path / "many.npz", x=many)
    np.savez_compressed(tmp_path / "compressed.npz", x=many)
    peaks = subprocess.check_output([sys.executable, "-c", MEASURE, tmp_path]).split()
    assert (int(peaks[-1]) - int(peaks[0])) * 1024 < many.nbytes / 5
