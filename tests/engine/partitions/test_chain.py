import numpy as np
import onnx_ir as ir
import pytest

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.partitions.chain import PartitionedSession
from quantry.errors import RuntimeRefusal
from tests.engine.partitions.graphs import of_types, parsed

MODEL = """g (float[2] x) => (float[2] z, float[2] n, float[1] w) <float[1] w = {3}> {
    two = Constant<value_float = 2.0>()  n = Neg(x)  a = Abs(n)  s = Add(n, a)  z = Mul(s, two) }"""


class Recording:
    def __init__(self):
        self.parts = []

    def open(self, path, threads=1):
        self.parts.append([node.op_type for node in ir.load(path).graph])
        return CpuSession(path, threads)


def test_each_node_goes_to_the_first_device_that_takes_it(tmp_path):
    first, second = Recording(), Recording()
    assignments = [(first, of_types("Neg", "Add")), (second, of_types("Abs", "Add", "Mul"))]
    chain = PartitionedSession(parsed(MODEL), assignments, tmp_path)
    assert (first.parts, second.parts) == ([["Neg"], ["Add"]], [["Abs"], ["Constant", "Mul"]])
    feed = {"x": np.array([1, -2], np.float32)}
    assert [result.tolist() for result in chain.run(feed)] == [[0, 8], [-1, 2], [3]]
    assert [result.tolist() for result in chain.run(feed, ["n"])] == [[-1, 2]]
    with pytest.raises(RuntimeRefusal, match="lacks 'x'"):
        chain.run({})


def test_a_node_that_no_device_takes_is_named(tmp_path):
    with pytest.raises(RuntimeRefusal, match="No device takes 'Abs'"):
        PartitionedSession(parsed(MODEL), [(Recording(), of_types("Neg", "Add", "Mul"))], tmp_path)
