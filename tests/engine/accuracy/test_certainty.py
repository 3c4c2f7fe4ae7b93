"""What the samples, and the float model itself, allow a verdict to say."""

import pytest

from quantry.engine.data.samples import REPEATED, Sample, SampleRow, Samples
from quantry.engine.devices.cpu import CpuSession
from tests.engine.accuracy.signals import codes, noisy, normal

HEADER = '<ir_version: 8, opset_import: ["" : 18]>'


@pytest.mark.parametrize(
    ("samples", "budget", "sure"),
    [
        (8, {"accuracy_drop": 0.01}, False),
        (64, {"agreement": 0.99}, False),
        (64, {"agreement": 0.9}, True),
        (3, {"sqnr_db": 25}, False),
        (20, {"sqnr_db": 25}, True),
        (20, {"p5_sample_sqnr_db": 25}, False),
    ],
)
def test_too_few_samples_are_a_caveat_and_fail_under_strict(bench, samples, budget, sure):
    x = normal(samples, 1, 3)
    arguments = {"logits": x}, {"logits": noisy(x, 1e-4)}, budget, (), x.argmax(-1)
    lenient, strict = bench.assess(*arguments), bench.assess(*arguments, strict=True)
    assert lenient.passed
    assert any("too few" in caveat for caveat in lenient.caveats) != sure
    assert strict.passed == sure
    assert sure or "`strict` is on" in strict.misses[0]


def test_a_strict_search_aims_at_the_interval_of_the_verdict(bench):
    x = normal(16, 1, 4)
    slacks = []
    for strict, fresh in ((True, 16), (True, 1600), (False, 16)):
        judge, candidate = bench.pair({"y": x}, {"y": noisy(x, 0.01)}, strict=strict)
        slacks.append(judge.assess(candidate, fresh).slack_db)
    assert slacks[0] + 1 < slacks[1] < slacks[2]


def test_each_row_of_a_batch_is_a_sample_unless_it_is_repeated(bench):
    paths = [
        bench.save(
            f"{HEADER} g (float[4, 9] a, float[4, 9] b) => (float[4, 9] y) {{ y = Neg({x}) }}"
        )
        for x in "ab"
    ]
    golden = normal(3, 4, 9)
    got = golden.copy()
    got[1, 2] = got[2, 3] = 0
    batches = [tuple(SampleRow(40 + 4 * run + row, "") for row in range(4)) for run in range(3)]
    batches[2] = (*batches[2][:3], SampleRow(REPEATED, ""))
    samples = Samples(lambda i: Sample({"a": golden[i], "b": got[i]}), range(3), [""] * 3, batches)
    (y,) = bench.judge(paths[0], samples, {"sqnr_db": 5}).assess(CpuSession(paths[1])).outputs
    assert [one.position for one in y.worst_samples] == [46]


def sine(bench, gain, scale=1.0):
    return bench.save(f"""{HEADER} g (float[1, 64] x) => (float[1, 64] y) {{
        g = Constant<value_float = {gain:.1f}>() k = Constant<value_float = {scale:.1f}>()
        z = Mul(x, g) s = Sin(z) y = Mul(s, k)
    }}""")


FEEDS = [{"x": x} for x in normal(12, 1, 64)]


def test_an_unstable_float_model_does_not_pass_and_is_named_as_the_cause(bench):
    judge = bench.judge(sine(bench, 1e7), FEEDS, {"sqnr_db": 25})
    found = judge.assess(CpuSession(sine(bench, 1e7 + 9)))
    assert not found.passed
    assert found.outputs[0].noise_floor_db < 10
    assert "unstable" in found.caveats[0]


def test_a_stable_float_model_excuses_nothing(bench):
    found = bench.judge(sine(bench, 1), FEEDS, {"sqnr_db": 25}).assess(CpuSession(sine(bench, 2)))
    assert found.misses
    assert found.outputs[0].noise_floor_db > 120
    assert "unstable_float_model" not in codes(found)
