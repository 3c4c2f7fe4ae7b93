import hashlib
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from quantry.engine.accuracy.float_model import open_float_model
from quantry.engine.context import Context
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.model_io.load import load_model
from tests.files.files import (
    HOLDERS,
    WEIGHT,
    matmul,
    model_bytes,
    refused,
    upload,
    weight,
    zipped,
)

FEED = {"x": np.eye(32, dtype=np.float32)}


@pytest.fixture
def context(tmp_path):
    (tmp_path / "scratch").mkdir()
    return Context(tmp_path / "scratch")


def assert_computes(loaded, context, expected=WEIGHT):
    """Both the file and the graph in memory."""
    for session in (CpuSession(loaded.path), CpuSession.of(loaded.model, context.scratch)):
        np.testing.assert_array_equal(session.run(FEED)[0], expected)


def test_a_plain_model_is_used_where_it_lies(tmp_path, context):
    path = upload(tmp_path, model_bytes())
    loaded = load_model(path, context)
    assert (loaded.path, loaded.bytes, loaded.external) == (path, len(model_bytes()), False)
    assert loaded.fingerprint == hashlib.sha256(model_bytes()).hexdigest()
    assert_computes(loaded, context)


@pytest.mark.parametrize("held_in", HOLDERS)
@pytest.mark.parametrize("top", ["", "my model/", "../../", "/", "win\\"])
def test_a_zip_is_the_same_model_as_its_files(tmp_path, context, held_in, top):
    model, data = model_bytes("sub/w.bin", held_in, offset=4), bytes(4) + WEIGHT.tobytes()
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/w.bin").write_bytes(data)
    (tmp_path / "m.onnx").write_bytes(model)
    members = {f"{top}m.onnx": model, f"{top}sub/w.bin": data, "__MACOSX/._m.onnx": b"\0\5\26\7"}

    bare = load_model(tmp_path / "m.onnx", context)
    packed = load_model(upload(tmp_path, zipped(members)), context)

    assert packed.fingerprint == bare.fingerprint
    assert packed.bytes == bare.bytes == len(model) + len(data)
    assert packed.external and bare.external
    assert sorted(path.name for path in packed.path.parent.iterdir()) == ["data-0", "model.onnx"]
    assert_computes(bare, context)
    assert_computes(packed, context)


def test_the_fingerprint_covers_external_data(tmp_path, context):
    def fingerprint(values):
        content = zipped({"m.onnx": model_bytes("w"), "w": values.tobytes()})
        return load_model(upload(tmp_path, content), context).fingerprint

    assert fingerprint(WEIGHT) != fingerprint(WEIGHT + 1)


@pytest.mark.parametrize("shared_store", [False, True])
def test_the_linked_layout_of_a_hub_cache_works(tmp_path, context, shared_store):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    (blobs / "aa").write_bytes(model_bytes("model.onnx_data"))
    (blobs / "bb").write_bytes(WEIGHT.tobytes())
    if shared_store:
        (blobs / "bb").symlink_to((blobs / "bb").rename(tmp_path / "shared"))
    (snapshot / "model.onnx").symlink_to("../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/bb")
    assert_computes(load_model(snapshot / "model.onnx", context), context)


def test_hard_linked_data_works(tmp_path, context):
    (tmp_path / "original").write_bytes(WEIGHT.tobytes())
    os.link(tmp_path / "original", tmp_path / "w")
    assert_computes(load_model(upload(tmp_path, model_bytes("w")), context), context)


def test_external_weights_stay_on_disk(tmp_path, context):
    model, large = matmul("w"), weight("w", "large")
    large.dims[:] = [4096, 4096]
    model.graph.initializer.append(large)
    with (tmp_path / "w").open("wb") as file:
        file.truncate(64 << 20)
    tracemalloc.start()
    loaded = load_model(upload(tmp_path, model.SerializeToString()), context)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
    assert loaded.model.graph.initializers["large"].const_value.numpy().shape == (4096, 4096)


def test_a_location_hidden_in_a_repeated_field_is_refused(tmp_path, context):
    def nested(content, *numbers):
        for number in numbers:
            content = bytes([number << 3 | 2, len(content)]) + content
        return content

    # A parser merges two values of one field, so the second location is the one that counts.
    first, second = weight("w"), onnx.TensorProto()
    second.external_data.add(key="location", value="../private")
    attribute = b"".join(nested(tensor.SerializeToString(), 5) for tensor in (first, second))
    (tmp_path / "w").write_bytes(WEIGHT.tobytes())
    with refused("damaged_file", "described wrongly"):
        load_model(upload(tmp_path, model_bytes() + nested(attribute, 5, 1, 7)), context)


def test_data_too_short_for_a_tensors_shape_is_refused(tmp_path, context):
    (tmp_path / "w").write_bytes(bytes(100))
    with refused("damaged_file", "'w'", "4,096"):
        load_model(upload(tmp_path, model_bytes("w")), context)


@pytest.mark.parametrize("indices", [[33], [[1, 1]]])
def test_a_sparse_weight_keeps_its_values(tmp_path, context, indices):
    model = matmul()
    model.graph.ClearField("initializer")
    values = numpy_helper.from_array(np.float32([7]), "w")
    places = numpy_helper.from_array(np.int64(indices), "places")
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [32, 32]))
    expected = np.zeros((32, 32))
    expected[1, 1] = 7
    loaded = load_model(upload(tmp_path, model.SerializeToString()), context)
    assert_computes(loaded, context, expected)


def test_a_map_input_is_refused(tmp_path, context):
    model = matmul()
    value = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    table = helper.make_map_type_proto(onnx.TensorProto.INT64, value)
    model.graph.input.append(helper.make_value_info("table", table))
    with refused("unsupported_model", "Map types", "plain tensors"):
        load_model(upload(tmp_path, model.SerializeToString()), context)


def test_a_graph_that_defines_a_value_twice_is_refused(tmp_path, context):
    model = matmul()
    model.graph.node.append(model.graph.node[0])
    with refused("invalid_model", "'y'"):
        load_model(upload(tmp_path, model.SerializeToString()), context)


def test_sparse_tensors_count_together_wherever_they_are(tmp_path, context):
    model = matmul(held_in="subgraph")
    values = numpy_helper.from_array(np.float32([7]), "s")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([0])), [300 << 20])
    for branch in model.graph.node[0].attribute:
        branch.g.sparse_initializer.append(sparse)
    with refused("too_large", "sparse"):
        load_model(upload(tmp_path, model.SerializeToString()), context)


def test_a_locale_may_not_be_a_path(tmp_path, context):
    model = matmul()
    model.graph.node.append(
        helper.make_node("StringNormalizer", ["x"], ["z"], locale=f"{tmp_path}")
    )
    with refused("unsupported_model", "locale"):
        load_model(upload(tmp_path, model.SerializeToString()), context)


def test_a_models_metadata_cannot_make_the_runtime_write_a_file(tmp_path):
    model = matmul()
    helper.set_model_props(model, {"ort_config": '{"session_options": {"enable_profiling": 1}}'})
    upload(tmp_path, model.SerializeToString())
    script = "import quantry; quantry.Session('upload').run({'x': [[0.0] * 32]})"
    environment = os.environ | {"ORT_LOAD_CONFIG_FROM_MODEL": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert not list(tmp_path.glob("*.json"))


def test_an_operator_from_a_custom_library_does_not_run(tmp_path, context):
    model = matmul()
    model.graph.node[0].domain = "ai.onnx.contrib"
    model.opset_import.append(helper.make_opsetid("ai.onnx.contrib", 1))
    loaded = load_model(upload(tmp_path, model.SerializeToString()), context)
    with refused("model_refused", "not a registered"):
        open_float_model(loaded.path)


@pytest.mark.parametrize(
    ("kind", "code"),
    [(onnx.AttributeProto.GRAPHS, "unsupported_model"), (onnx.AttributeProto.INT, "damaged_file")],
)
def test_an_attribute_that_refers_to_nothing_is_refused(tmp_path, context, kind, code):
    model = matmul()
    model.graph.node[0].attribute.add(name="a", ref_attr_name="b", type=kind)
    with refused(code, "function"):
        load_model(upload(tmp_path, model.SerializeToString()), context)
