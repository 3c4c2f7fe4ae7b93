import onnx
import pytest

from tests.files.files import refused, weight, zipped

STRING, FLOAT = onnx.TensorProto.STRING, onnx.TensorProto.FLOAT
FAULTS = {
    "another file": weight("../private"),
    "no array has": onnx.TensorProto(data_type=FLOAT, dims=[0, 1 << 40, 1 << 40]),
    "too long": onnx.TensorProto(
        data_type=STRING, dims=[100_001], string_data=[b"a" * 100_000, *[b""] * 100_000]
    ),
    "reshape": onnx.TensorProto(data_type=FLOAT, dims=[1 << 30], float_data=[1]),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_tensor_that_cannot_be_read_is_refused(load, words):
    content = zipped({"test_data_set_0/input_0.pb": FAULTS[words].SerializeToString()})
    with refused("damaged_file", "input_0.pb", words):
        load({"x": None}, content)
