import numpy as np
import pytest

from quantry.engine.passes.equivalence import EquivalenceCheck
from quantry.engine.passes.prepare import prepare
from tests.engine.graphs import build, normal, ops, run

PROBES = [{"x": normal(4, 32, seed=seed)} for seed in range(2)]


def objection(context, original, rewritten, probes=PROBES):
    return EquivalenceCheck(original, probes, context.scratch).objection(rewritten)


def shifted(offset, gain=1.0):
    text = "(float[n,32] x) => (float[n,32] y) { a = MatMul(x, w)  y = Add(a, offset) }"
    return build(text, w=gain * normal(32, 32) / 6, offset=offset)


@pytest.mark.parametrize("offset", [290.0, np.linspace(-1e4, 1e4, 32)], ids=["one", "by column"])
def test_an_error_does_not_hide_under_an_offset(context, offset):
    assert objection(context, shifted(offset), shifted(offset, 1.1)) == "the output 'y' changed"
    assert objection(context, shifted(offset), shifted(offset, 1 + 1e-6)) is None


@pytest.mark.parametrize("probes", [PROBES[:1] * 2, [{"x": normal(1, 32)}], [{"x": normal(0, 32)}]])
def test_probes_with_nothing_that_varies_raise_no_alarm(context, probes):
    assert objection(context, shifted(290.0), shifted(290.0, 1 + 1e-6), probes) is None


def test_a_quiet_probe_does_not_hide_behind_a_loud_one(context):
    probes = [{"x": 1e4 * normal(4, 32)}, {"x": normal(4, 32, seed=1)}]
    assert objection(context, shifted(0.0), shifted(0.1), probes)


def oscillator(frequency, level=1.0):
    """As in a vocoder, the phase is so large that its last bit matters. `z` is stable."""
    text = """(float[n,32] x) => (float[n,32] y, float[n,32] z) {
        a = MatMul(x, w)  b = Mul(a, gain)  phase = Mul(b, frequency)  y = Sin(phase)
        z = Mul(x, level) }"""
    return build(text, w=normal(32, 32) / 6, gain=0.7, frequency=frequency, level=level)


@pytest.mark.parametrize("frequency", [1e5, 5e6])
def test_an_unstable_model_keeps_its_rewrites(context, frequency):
    model = oscillator(frequency)
    result = prepare(model, PROBES, context)
    assert (ops(result), context.warnings) == (["MatMul", "Sin", "Identity"], [])
    before, after = (run(one, PROBES[0])[0] for one in (model, result))
    assert np.linalg.norm(after - before) > 2e-3 * np.linalg.norm(before)


def test_an_unstable_model_is_still_held_to_its_noise_floor(context):
    assert objection(context, oscillator(1e5), oscillator(1.001e5)) == "the output 'y' changed"
    assert objection(context, oscillator(5e6), oscillator(5e6, 1.1)) == "the output 'z' changed"


def test_nan_in_place_of_a_number_is_a_change(context):
    text = "(float[n,32] x) => (float[n,32] y) {{ y = {}(x) }}"
    assert objection(context, build(text.format("Abs")), build(text.format("Sqrt")))
