from dataclasses import replace

import pytest

from quantry.engine.passes.equivalence import EquivalenceCheck
from quantry.engine.passes.fuse import fuse_for_onnxruntime
from quantry.engine.passes.prepare import prepare
from quantry.engine.passes.runner import Pass
from quantry.engine.passes.table import PASSES
from tests.engine.graphs import assert_same, build, feed_for, find, normal, ops


def scaled_gelu():
    text = """(float[n,4] x) => (float[n,4] y) {
        a = MatMul(x, w)  b = Mul(a, three)
        c = Div(b, root)  d = Erf(c)  e = Add(d, one)  f = Mul(b, e)  y = Mul(f, half) }"""
    return build(text, w=normal(4, 4), three=3.0, root=2**0.5, one=1.0, half=0.5)


def change_weight(editor):
    editor.set_input(find(editor.model, "MatMul"), 1, normal(4, 4, seed=9))


def break_operator(editor):
    find(editor.model, "MatMul").op_type = "Unheard"


def fail_halfway(editor):
    change_weight(editor)
    raise AttributeError("axis")


FAULTS = [(change_weight, "changed"), (break_operator, "refused"), (fail_halfway, "axis")]


def insert(monkeypatch, stage, place, *added):
    passes = PASSES[stage]
    monkeypatch.setitem(PASSES, stage, (*passes[:place], *added, *passes[place:]))


def swap(monkeypatch, name, run):
    passes = [replace(one, run=run) if one.name == name else one for one in PASSES["prepare"]]
    monkeypatch.setitem(PASSES, "prepare", passes)


def checked(context, **options):
    model = scaled_gelu()
    result = prepare(model, [feed_for(model)], context, **options)
    assert_same(model, result)
    return result


def test_names_are_unique():
    names = [one.name for passes in PASSES.values() for one in passes]
    assert len(set(names)) == len(names)


def test_a_sound_model_runs_once_before_and_once_after(context, monkeypatch):
    runs, run = [], EquivalenceCheck._run
    monkeypatch.setattr(EquivalenceCheck, "_run", lambda *args: runs.append(1) or run(*args))
    assert ops(checked(context)) == ["MatMul", "Gelu"]
    assert (len(runs), context.warnings) == (2, [])


@pytest.mark.parametrize("place", [1, 9, -1])
@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_faulty_pass_is_named_and_dropped_alone(context, monkeypatch, place, fault, cause):
    insert(monkeypatch, "prepare", place, Pass("faulty", fault))
    assert ops(checked(context)) == ["MatMul", "Gelu"]
    [warning] = context.warnings
    assert warning.code == "rewrites_skipped"
    assert "`faulty`" in warning.message
    assert cause in warning.message


def test_the_log_has_the_traceback(context, monkeypatch, caplog):
    insert(monkeypatch, "prepare", 1, Pass("faulty", fail_halfway))
    checked(context)
    assert "The pass faulty failed" in caplog.text
    assert "in fail_halfway" in caplog.text


def test_several_faulty_passes_are_each_dropped(context, monkeypatch):
    insert(monkeypatch, "prepare", 3, *(Pass(cause, fault) for fault, cause in FAULTS))
    assert ops(checked(context)) == ["MatMul", "Gelu"]
    named = {warning.message.split("`")[1] for warning in context.warnings}
    assert named == {cause for _, cause in FAULTS}


def test_a_pass_is_not_blamed_for_what_a_later_one_completes(context, monkeypatch):
    insert(monkeypatch, "prepare", -1, Pass("faulty", change_weight))
    checked(context, opset=17)  # It has no Gelu, which one pass writes and another spells out.
    [warning] = context.warnings
    assert "`faulty`" in warning.message


def test_an_old_model_still_gets_scales_per_channel_if_a_later_opset_fails(context, monkeypatch):
    swap(monkeypatch, "raise_opset", fail_halfway)
    model = build("(float[n,4] x) => (float[n,4] y) { y = MatMul(x, w) }", 11, w=normal(4, 4))
    assert prepare(model, [], context).opset_imports[""] == 13


def test_a_required_pass_that_raises_is_named_in_the_error(context, monkeypatch):
    swap(monkeypatch, "normalise", fail_halfway)
    with pytest.raises(Exception, match=r"pass normalise failed.*axis"):
        checked(context)


def test_a_pass_that_trips_a_required_one_is_the_one_dropped(context, monkeypatch):
    def swap_operator(editor):
        find(editor.model, "Gelu").op_type = "Concat"  # Shape inference needs its `axis`.

    insert(monkeypatch, "prepare", -1, Pass("faulty", swap_operator))
    assert ops(checked(context)) == ["MatMul", "Gelu"]
    [warning] = context.warnings
    assert "`faulty` was left out, because `infer_shapes` raised" in warning.message


def test_a_required_pass_that_changes_the_outputs_is_named(context, monkeypatch):
    swap(monkeypatch, "normalise", change_weight)
    model = scaled_gelu()
    assert ops(prepare(model, [feed_for(model)], context)) == ops(model)
    [warning] = context.warnings
    assert "`normalise`" in warning.message


def test_running_out_of_memory_is_not_a_fault_of_the_pass(context, monkeypatch):
    insert(monkeypatch, "prepare", 1, Pass("greedy", lambda _: bytearray(2**62)))
    with pytest.raises(MemoryError):
        checked(context)


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_the_other_fusions_survive_a_faulty_one(context, monkeypatch, fault, cause):
    text = """(float[n,4] x) => (float[n,4] y) { a = MatMul(x, w)  b = Mul(a, a)
        c = ReduceMean<axes = [-1]>(b)  d = Add(c, small)  e = Sqrt(d)  y = Div(a, e) }"""
    model = prepare(build(text, w=normal(4, 4), small=1e-5), [], context)
    insert(monkeypatch, "fuse", 3, Pass("faulty", fault))
    result = fuse_for_onnxruntime(model, [feed_for(model)], context)
    assert ops(result) == ["MatMul", "RMSNormalization"]
    assert_same(model, result)
    [warning] = context.warnings
    assert warning.code == "fusion_skipped"
    assert "`faulty`" in warning.message
    assert cause in warning.message
