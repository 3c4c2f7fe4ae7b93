import signal

import numpy as np
import onnx_ir as ir
import psutil
import pytest

from quantry.engine.conformance.cases import random_case
from quantry.engine.conformance.faults import FAULTS
from quantry.engine.conformance.isolation import Isolation
from quantry.engine.conformance.lineups import Lineup, alone
from quantry.engine.conformance.probes import probes
from quantry.engine.conformance.suite import Suite
from quantry.engine.devices.interface import on_disk
from quantry.engine.devices.registry import get_device
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import constant
from quantry.errors import RuntimeRefusal


class Tampered:
    """The CPU, with each node of one type changed behind the caller's back."""

    def __init__(self, op_type, change, name="tampered"):
        self.op_type, self.change, self.name = op_type, change, name

    def open(self, path, threads=1):
        editor = Editor(ir.load(path))
        for node in editor.nodes(self.op_type):
            self.change(editor, node)
        with on_disk(editor.model, path.parent) as changed:
            return get_device("cpu").open(changed)

    def describe(self):
        return get_device("cpu").describe()


def round_ties_up(editor, node):
    nudge = (constant(node.inputs[1]) / 8).astype(np.float32)
    editor.set_input(node, 0, editor.add(node, "Add", [node.inputs[0], np.asarray(nudge)]))


def zero_point_off_by(steps):
    return lambda editor, node: editor.set_input(
        node, 2, np.asarray(constant(node.inputs[2]) ^ steps)
    )


def refuse(editor, node):
    raise RuntimeRefusal(f"Exception from a.cpp:12: no kernel for '{node.name}'")


def scored(lineup, cases, tmp_path):
    suite = Suite([lineup], tmp_path, tmp_path / "bundles")
    for case in cases:
        suite.run(case)
    report = suite.report()
    return report, (report.devices + report.splits)[0]


@pytest.mark.parametrize(
    ("op_type", "change"),
    [("QuantizeLinear", round_ties_up), ("DequantizeLinear", zero_point_off_by(1))],
)
def test_the_probes_catch_an_error_of_one_step(op_type, change, tmp_path):
    cases = list(probes(tmp_path))
    report, score = scored(alone(Tampered(op_type, change)), cases, tmp_path)
    assert report.verdict == "failed"
    assert [f.case for f in score.failures] == [c.name for c in cases if op_type in c.operators]
    assert all((tmp_path / "bundles" / failure.bundle).is_file() for failure in score.failures)


def test_a_random_graph_catches_a_wrong_zero_point_alone_and_in_a_split(tmp_path):
    faulty, cpu = Tampered("QuantizeLinear", zero_point_off_by(16)), get_device("cpu")
    cases = [random_case(3, 40, "uint8", tmp_path)]
    assert scored(alone(cpu), cases, tmp_path)[1].passed == 1
    assert scored(alone(faulty), cases, tmp_path)[1].failed == 1
    assert scored(Lineup("both", [faulty, cpu]), cases, tmp_path)[1].failed == 1


def test_skips_are_counted_by_reason_and_prove_nothing(tmp_path):
    cases = [random_case(seed, 1, "float32", tmp_path, ["Relu"]) for seed in range(2)]
    report, score = scored(alone(Tampered("Relu", refuse)), cases, tmp_path)
    assert (score.skipped, score.skip_reasons) == (2, {"no kernel for '…'": 2})
    assert report.verdict == "unverified"


def test_a_crash_fails_one_graph_with_a_bundle_and_the_next_one_runs(tmp_path):
    def cases():
        others = set(psutil.Process().children())
        yield random_case(0, 1, "float32", tmp_path, ["Relu"])
        (runtime,) = set(psutil.Process().children()) - others
        runtime.send_signal(signal.SIGSEGV)
        yield from (random_case(seed, 1, "float32", tmp_path, ["Relu"]) for seed in (1, 2))

    with Isolation(tmp_path) as isolation:
        report, score = scored(alone(get_device("cpu")).within(isolation), cases(), tmp_path)
    assert (report.verdict, score.passed, score.skipped) == ("failed", 2, 0)
    (failure,) = score.failures
    assert (failure.seed, failure.message) == (1, "Device cpu crashed with SIGSEGV.")
    assert (tmp_path / "bundles" / failure.bundle).is_file()


def test_the_reference_may_not_skip(tmp_path):
    cases = [random_case(0, 1, "float32", tmp_path, ["Relu"])]
    _, score = scored(alone(Tampered("Relu", refuse, name="reference")), cases, tmp_path)
    assert (score.failed, score.skipped) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_known_fault_is_reported_apart(fault, tmp_path):
    pytest.importorskip("openvino")
    case = fault.smallest_case(tmp_path)
    report, score = scored(alone(get_device("openvino")), [case], tmp_path)
    if not score.known and not score.failed:
        pytest.skip("this version does not show it on this CPU")
    assert (score.known, score.failed, report.verdict) == (1, 0, "passed")
    assert [known.name for known in score.known_faults] == [fault.name]
    assert "known faults" in report.summary


def test_a_known_fault_hides_no_other_in_the_same_graph(tmp_path):
    case = random_case(0, 5, "int16", tmp_path, ["Gemm", "Sigmoid"])
    assert case.operators == ["Gemm", "Sigmoid"]
    faulty = Tampered("Sigmoid", lambda e, node: e.rewrite(node, "Tanh", node.inputs), name="cpu")
    _, score = scored(alone(faulty), [case], tmp_path)
    assert (score.failed, score.known) == (1, 0)


def test_a_fault_that_two_devices_share_lists_a_graph_once(tmp_path):
    cases = [FAULTS[0].smallest_case(tmp_path)]
    _, score = scored(Lineup("both", [get_device("cpu")] * 2), cases, tmp_path)
    assert score.failed == 0
    assert sum(len(known.failures) for known in score.known_faults) == score.known
