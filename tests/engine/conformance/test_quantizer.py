"""The generator's float graphs through our own quantizer."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from quantry.catalog.schemes import schemes_of
from quantry.catalog.targets import TARGETS
from quantry.engine.conformance.generator import random_graph
from quantry.engine.conformance.makers import MAKERS
from quantry.engine.conformance.render import render
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.jobs.entry_points import quantize
from quantry.schemas.recipe import Recipe, default_budget
from tests.engine.runs import session_for

PAIRS = [(scheme, name) for name, target in TARGETS.items() for scheme in schemes_of(target)]
FLOORS_DB = {"a1w1": 0, "a2w1": 0, "w2": 0, "w4": 12, "w8": 30, "int16": 30, "fp16": 40}
USUAL_FLOOR_DB = default_budget("int8").sqnr_db
SAMPLES = 48


def sample(draft, rng):
    """Each input's own values in another order, which keeps indices in range."""
    return {t.name: rng.permutation(t.values.ravel()).reshape(t.shape) for t in draft.inputs}


def check(seed, size, scheme, target, tmp_path):
    operators = [op for op in MAKERS if op not in TARGETS[target].forbidden_operators]
    draft, rng = random_graph(seed, size, operators), np.random.default_rng(seed)
    source, result, data = (tmp_path / name for name in ("float.onnx", "out.onnx", "data.npz"))
    ir.save(render(draft, "float32")[0], source)
    feeds = [sample(draft, rng) for _ in range(SAMPLES)]
    np.savez(data, **{f"{i}/{n}": x for i, feed in enumerate(feeds) for n, x in feed.items()})

    report = quantize(source, result, data=data, recipe=Recipe(scheme=scheme, target=target))

    onnx.checker.check_model(result, full_check=True)
    assert report.kernels.verdict != "failed", report.kernels
    assert report.target.violations == []
    assert "rewrites_skipped" not in [notice.code for notice in report.warnings], report.warnings
    before, after = CpuSession(source), session_for(target, result)
    assert after.output_names == before.output_names
    unseen = [sample(draft, rng) for _ in range(8)]
    expected, actual = ([session.run(feed) for feed in unseen] for session in (before, after))
    for index, name in enumerate(before.output_names):
        e, a = (np.stack([run[index] for run in runs]) for runs in (expected, actual))
        assert (a.shape, a.dtype) == (e.shape, e.dtype), name
        if e.dtype.kind == "f":
            allowed = np.square(e).mean() / 10 ** (FLOORS_DB.get(scheme, USUAL_FLOOR_DB) / 10)
            assert np.square(a - e).mean() <= allowed, name


@pytest.mark.parametrize("seed", range(3))
def test_a_few_graphs(seed, tmp_path):
    check(seed, 5, ["int8-static", "int8", "w8"][seed], "cpu", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize(("scheme", "target"), PAIRS)
def test_every_scheme_on_every_target(scheme, target, size, tmp_path):
    check(PAIRS.index((scheme, target)), size, scheme, target, tmp_path)
