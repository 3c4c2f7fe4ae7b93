import numpy as np
import onnx_ir as ir
import pytest

from quantry.api.session import Session
from quantry.errors import InputError

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
model (float[N, 2] x, int64[1] row) => (float[1, 2] y, float[N, 2] z) {
    y = Gather(x, row)
    z = Neg(x)
}
"""
X = np.float32([[1, 2], [3, 4]])


@pytest.fixture
def path(tmp_path):
    ir.save(ir.from_onnx_text(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("x", [X, X.astype(np.float64), [[1, 2], [3, 4]]])
def test_it_gives_the_list_of_outputs(path, device, x):
    session = Session(str(path), device=device, threads=2)
    y, z = session.run({"x": x, "row": np.int32([1])})
    assert (y.tolist(), y.dtype, z.tolist()) == ([[3, 4]], np.float32, (-X).tolist())
    assert (session.input_names, session.output_names) == (["x", "row"], ["y", "z"])


@pytest.mark.parametrize(
    ("feed", "said"),
    [
        (X, "must be a dict"),
        ({"x": X}, r"takes \['x', 'row'\], but the feed has \['x'\]"),
        ({"x": X, "row": [0], "labels": [1]}, "'labels'"),
        ({"x": X[0], "row": [0]}, r"'x' as \[2\], but the model takes \[N, 2\]"),
        ({"x": [[1, 2], [3]], "row": [0]}, "different lengths"),
        ({"x": X, "row": [0.5]}, "0.5 would not survive"),
        ({"x": X, "row": [7]}, "Device cpu cannot run the model on this feed"),
    ],
)
def test_a_wrong_feed_is_explained(path, feed, said):
    with pytest.raises(InputError, match=said):
        Session(path).run(feed)


def test_wrong_arguments_are_explained(path):
    with pytest.raises(InputError, match="no device 'gpu'"):
        Session(path, device="gpu")
    with pytest.raises(InputError, match="`threads` is 0"):
        Session(path, threads=0)
    with pytest.raises(InputError, match="No such file"):
        Session(path.with_name("absent.onnx"))
    ir.save(ir.from_onnx_text(MODEL.replace("Neg", "Unheard")), path)
    with pytest.raises(InputError, match=r"cannot load model\.onnx: .*Unheard"):
        Session(path)
    path.write_text("<html>")
    with pytest.raises(InputError, match="cannot be read as a model"):
        Session(path)
