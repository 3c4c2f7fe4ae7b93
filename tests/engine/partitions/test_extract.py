import sys
from graphlib import CycleError, TopologicalSorter
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.partitions import ladder
from quantry.engine.partitions import grouping
from quantry.engine.partitions.extract import partitions
from quantry.errors import InputError
from tests.engine.partitions.graphs import names, of_types, parsed

ALLOWED = of_types("Conv", "Add", "Neg", "Cast", "M", "QuantizeLinear", "DequantizeLinear")
BRANCHES = "a = Add(x, y)  c1 = Conv(a, w1)  c2 = ConvTranspose(a, w2)"
INPUTS = "float x, float y, float w1, float w2, float k"
TWO_OUTPUTS = f"g ({INPUTS}) => (float z) {{ {BRANCHES} m0, m1 = test.M(c1, c2)  z = Add(m1, k) }}"
SUMMED = f"g ({INPUTS}) => (float z) {{ {BRANCHES} z = Add(c1, c2) }}"


def found(text, allowed=ALLOWED, **options):
    return [
        (names(each.nodes), names(each.inputs), names(each.outputs))
        for each in partitions(parsed(text), allowed, **options)
    ]


def test_an_output_that_nothing_reads_is_an_output():
    assert found(TWO_OUTPUTS, ends=["z"]) == [
        (["a", "c1", "m0", "z"], ["x", "y", "w1", "c2", "k"], ["a", "m0", "z"])
    ]


def test_a_plain_partition_may_both_feed_and_need_another_node():
    assert found(SUMMED) == [(["a", "c1", "z"], ["x", "y", "w1", "c2"], ["a", "z"])]


def test_a_tensor_read_inside_and_outside_is_an_output():
    text = """g (float x) => (float z) <float w = {1}> {
        c = Conv(x, w)  n = Neg(c)  z = Concat<axis = 0>(c, n) }"""
    assert found(text) == [(["c", "n"], ["x", "w"], ["c", "n"])]


def test_casts_and_pairs_of_8_and_4_bits_join_a_partition_with_two_ends():
    text = """g (float x, float w) => (float up, float z)
        <float s = {1}, int8 z8 = {0}, int4 z4 = {0}> {
        c1 = Conv(x, w)  q1 = QuantizeLinear(c1, s, z8)  d1 = DequantizeLinear(q1, s, z8)
        c2 = Conv(d1, w)  q2 = QuantizeLinear(c2, s, z4)  d2 = DequantizeLinear(q2, s, z4)
        c3 = Conv(d2, w)  half = Cast<to = 10>(c3)  full = Cast<to = 1>(half)
        sum = Add(full, d2)  c4 = Conv(sum, w)  up = ConvTranspose(sum, w)
        z = Concat<axis = 0>(c4, x) }"""
    ((nodes, inputs, outputs),) = found(text, lambda n: n.op_type != "Concat", ends=["up", "z"])
    assert (len(nodes), inputs, outputs) == (12, ["x", "w", "s", "z8", "z4"], ["c4", "up"])


def test_sharing_an_input_connects_nothing():
    text = "g (float x) => (float a, float b) { a = Neg(x)  b = Neg(x) }"
    assert found(text) == [(["a"], ["x"], ["a"]), (["b"], ["x"], ["b"])]


def test_an_end_inside_a_partition_is_an_output():
    assert found(SUMMED, ends=["c1"])[0][2] == ["a", "c1", "z"]


def test_an_unknown_end_is_refused():
    with pytest.raises(InputError, match="no tensor 'nowhere'"):
        found(SUMMED, ends=["z", "nowhere"])


@pytest.mark.parametrize(("text", "rest"), [(TWO_OUTPUTS, ["m0", "z"]), (SUMMED, ["z"])])
def test_runnable_partitions_are_split_at_the_cycle(text, rest):
    assert [nodes for nodes, _, _ in found(text, runnable=True)] == [["a", "c1"], rest]


def test_a_group_on_no_cycle_stays_whole():
    text = "g (float x) => (float z) { a = Neg(x)  b = Abs(x)  z = Add(a, b) }"
    assert found(text, runnable=True) == found(text) == [(["a", "z"], ["x", "b"], ["z"])]


def test_a_weight_is_dequantized_in_the_part_that_reads_it():
    text = """g (float x, int8 q, float s) => (float z) {
        w = DequantizeLinear(q, s)  a = Neg(x)  b = Abs(a)  c = Conv(b, w)  z = Add(a, c) }"""
    assert [nodes for nodes, _, _ in found(text, runnable=True)] == [["a"], ["w", "c", "z"]]


@st.composite
def graphs(draw):
    chosen = draw(st.lists(st.booleans(), min_size=2, max_size=14))
    vertex = st.integers(0, len(chosen) - 1)
    pairs = draw(st.lists(st.tuples(vertex, vertex), max_size=30))
    return chosen, [(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]]


@given(graphs())
def test_runnable_groups_are_connected_ordered_and_split_only_for_a_cycle(graph):
    chosen, edges = graph
    plain, groups = grouping.connected(chosen, edges), grouping.acyclic(chosen, edges)
    assert all(groups[a] <= groups[b] for a, b in edges)
    inside = grouping.connected(chosen, [(a, b) for a, b in edges if groups[a] == groups[b]])
    assert len(set(inside)) == len(set(groups))
    sorter = TopologicalSorter()
    for a, b in grouping.between(plain, edges):
        sorter.add(b, a)
    try:
        sorter.prepare()
    except CycleError:
        assert len(set(groups)) > len(set(plain))
    else:
        assert len(set(groups)) == len(set(plain))


def test_a_deep_graph_needs_no_recursion():
    assert len(partitions(ladder(5000), of_types("Add"), runnable=True)) == 2500


@pytest.mark.parametrize("runnable", [False, True])
def test_extraction_is_linear(runnable):
    """Calls are counted, since time depends on the machine. benchmarks/partitions.py times it."""

    def calls(model):
        events = count()
        sys.setprofile(lambda *_: next(events))
        try:
            partitions(model, of_types("Add"), runnable=runnable)
        finally:
            sys.setprofile(None)
        return next(events)

    small, large = calls(ladder(200)), calls(ladder(2000))
    assert 5 * small < large < 11 * small  # quadratic would be 100
