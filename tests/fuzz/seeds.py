"""Valid files of every kind, for the fuzzer to start from."""

import io
import json
import zipfile

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from tests.files.files import HOLDERS, matmul, npy
from tests.files.graphs import branches, calls

X = np.arange(48, dtype=np.float32).reshape(4, 3, 2, 2)


def packed(members, compression=zipfile.ZIP_STORED):
    """With no date in it, so that the same members always give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


def picture(mode, kind):
    buffer, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    Image.new(mode, (5, 4), 9).save(buffer, kind, exif=exif)
    return buffer.getvalue()


def datasets():
    sample = {"x": X[0].tolist(), "labels": 1, "note": "text"}
    tensor = numpy_helper.from_array(X[:1], "x").SerializeToString()
    return [
        npy(X),
        npy(np.asfortranarray(X, np.float64)),
        packed({"x.npy": npy(X), "labels.npy": npy(np.arange(4))}),
        packed({"0/x.npy": npy(X[0]), "1/x.npy": npy(X[1]), "0/text.npy": npy(np.array(["a"]))}),
        packed(dict.fromkeys(["0.npz", "1.npz"], packed({"x.npy": npy(X[0])}))),
        packed({"test_data_set_0/input_0.pb": tensor}),
        *(packed({"a": picture(mode, "PNG")}) for mode in ("RGBA", "P", "I;16")),
        *(packed({"a": picture(mode, "JPEG")}) for mode in ("RGB", "CMYK")),
        json.dumps([sample, sample]).encode(),
        f"{json.dumps(sample)}\n{json.dumps(sample)}\n".encode("utf-16"),
    ]


def models():
    external = [matmul("w", held_in, offset=0).SerializeToString() for held_in in HOLDERS]
    sparse = matmul()
    sparse.graph.ClearField("initializer")
    values, places = map(numpy_helper.from_array, (np.float32([7]), np.int64([3])), ("w", "at"))
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [4, 4]))
    return [
        *(packed({"m.onnx": model, "w": bytes(4096)}, zipfile.ZIP_DEFLATED) for model in external),
        sparse.SerializeToString(),
        calls(levels=3, times=2),
        branches(2),
        convolution(),
    ]


def convolution():
    """Its input leaves the channels free, so they are read from its weight."""
    weight = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(X))
    nodes = [weight, helper.make_node("Conv", ["x", "w"], ["y"], group=1)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, list("nchw")) for name in "xy")
    return helper.make_model(helper.make_graph(nodes, "conv", [x], [y])).SerializeToString()


def archives():
    members = {"top/x.npy": npy(X), "__MACOSX/._x": b"", "top/": b""}
    with io.BytesIO() as wide:
        with (
            zipfile.ZipFile(wide, "w") as archive,
            archive.open(zipfile.ZipInfo("x"), "w", force_zip64=True) as file,
        ):
            file.write(npy(X))
        return [
            packed(members),
            packed(members, zipfile.ZIP_DEFLATED),
            wide.getvalue(),
            models()[0],
        ]


def profiles():
    histogram = {"observed": [0, 1], "exponent": -3, "first": 0, "counts": [1, 2], "zeros": 0}
    channels = {name: [0.5] for name in ("lows", "highs", "means", "deviations")}
    tensors = {"x": {"min": 0, "max": 1, "histogram": histogram, "channels": channels}}
    saved = {"version": 1, "fingerprint": "f", "samples": ["a"], "tensors": tensors}
    return [json.dumps(saved).encode()]
