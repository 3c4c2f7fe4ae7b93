import onnx
import pytest
from onnx import helper

from quantry.files.models import inspect_model
from quantry.files.outline import NESTED
from tests.files.files import matmul, refused, rows, upload, weight, zipped
from tests.files.graphs import calls, chain, function, serialized

MESSAGES = {
    "ModelProto": "model",
    "TrainingInfoProto": "training",
    "FunctionProto": "function",
    "GraphProto": "graph",
    "NodeProto": "node",
    "AttributeProto": "attribute",
    "SparseTensorProto": "sparse",
    "TensorProto": "tensor",
}


def inspect(folder, content):
    return inspect_model(upload(folder, content), siblings=False)


def test_the_walk_knows_every_way_to_a_tensor_that_onnx_has():
    seen, pending = set(), [onnx.ModelProto.DESCRIPTOR]
    while pending:
        seen.add(message := pending.pop())
        for field in (field for field in message.fields if field.message_type):
            if inner := MESSAGES.get(field.message_type.name):
                assert NESTED[MESSAGES[message.name]][field.number] == inner
            if field.message_type not in seen:
                pending.append(field.message_type)
    assert {message.name for message in seen} >= MESSAGES.keys()


def test_functions_that_double_at_each_level_are_refused_without_inlining_them(tmp_path):
    with refused("too_large", "nodes"):
        inspect(tmp_path, calls(levels=29, times=2))


def test_a_long_chain_of_calls_is_refused(tmp_path):
    with refused("too_large", "deep"):
        inspect(tmp_path, calls(levels=1500, times=1))


@pytest.mark.parametrize("main", ["F0", "Relu"])
@pytest.mark.parametrize("callee", ["F0", "F1"])
def test_a_function_may_not_call_itself(tmp_path, main, callee):
    functions = [function("F0", ["F1"]), function("F1", [callee])]
    with refused("invalid_model", "calls itself"):
        inspect(tmp_path, serialized(chain([main]), functions))


def test_a_function_may_not_be_defined_twice(tmp_path):
    with refused("invalid_model", "'F0' twice"):
        inspect(tmp_path, serialized(chain(["F0"]), [function("F0", ["Relu"])] * 2))


@pytest.mark.parametrize("by_default", [False, True])
def test_a_graph_may_not_be_passed_to_a_function(tmp_path, by_default):
    nodes, called = chain(["F0"]), function("F0", ["Relu"])
    graph = helper.make_attribute("body", helper.make_graph(chain(["Relu"]), "g", [], [rows("y")]))
    (called.attribute_proto if by_default else nodes[0].attribute).append(graph)
    with refused("unsupported_model", "inline_local_functions"):
        inspect(tmp_path, serialized(nodes, [called]))


@pytest.mark.parametrize("in_function", [False, True])
def test_a_compiled_node_is_refused(tmp_path, in_function):
    node = helper.make_node(
        "EPContext", ["x"], ["y"], domain="com.microsoft", embed_mode=0, ep_cache_context="../a.bin"
    )
    holder = function("F0", ["Relu"])
    holder.node[0].CopyFrom(node)
    content = serialized(chain(["F0"]), [holder]) if in_function else serialized([node])
    with refused("unsupported_model", "EPContext"):
        inspect(tmp_path, content)


@pytest.mark.parametrize("part", ["values", "indices"])
def test_a_sparse_tensors_external_data_must_stay_in_the_folder(tmp_path, part):
    model = matmul()
    model.graph.sparse_initializer.add(**{part: weight("../w")})
    with refused("unsafe_external_data"):
        inspect(tmp_path, zipped({"top/m.onnx": model.SerializeToString(), "w": bytes(4096)}))
