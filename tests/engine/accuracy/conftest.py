import itertools

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import helper

from quantry.engine.accuracy.judge import Judge
from quantry.engine.context import Context
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.devices.cpu import CpuSession
from quantry.schemas.limit_checks import derive_checks
from quantry.schemas.outputs import Budget, OutputRule


class Bench:
    """Real models whose outputs the test dictates: each copies one of two inputs."""

    def __init__(self, folder):
        self.folder = folder
        self.numbers = itertools.count()

    def save(self, model):
        path = self.folder / f"{next(self.numbers)}.onnx"
        onnx.save(onnx.parser.parse_model(model) if isinstance(model, str) else model, path)
        return path

    def judge(self, path, feeds, budget, rules=(), labels=None, strict=False):
        samples = feeds
        if not isinstance(feeds, Samples):
            samples = Samples(
                lambda i: Sample(feeds[i], None if labels is None else np.asarray(labels[i])),
                range(len(feeds)),
                [""] * len(feeds),
            )
        rules = [OutputRule.model_validate(rule) for rule in rules]
        proto = onnx.load(path)
        for output in proto.graph.output:  # onnx-ir has no type for maps
            if output.type.sequence_type.elem_type.HasField("map_type"):
                output.ClearField("type")
        model, context = ir.from_proto(proto), Context(self.folder)
        return Judge(model, path, samples, Budget(**budget), rules, context, strict)

    def pair(
        self,
        golden,
        got,
        budget=None,
        rules=(),
        labels=None,
        inputs=None,
        shapes=None,
        strict=False,
    ):
        """`golden`, `got` and `inputs` map names to one array a sample."""
        columns = {f"golden_{name}": rows for name, rows in golden.items()}
        columns |= {f"got_{name}": rows for name, rows in got.items()} | (inputs or {})
        rows = zip(*columns.values(), strict=True)
        feeds = [dict(zip(columns, map(np.asarray, row), strict=True)) for row in rows]
        paths = [self._copier(side, golden, feeds[0], shapes or {}) for side in ("golden", "got")]
        budget = {"sqnr_db": 25} if budget is None else budget
        return self.judge(paths[0], feeds, budget, rules, labels, strict), CpuSession(paths[1])

    def assess(self, *args, **options):
        judge, candidate = self.pair(*args, **options)
        assessment = judge.assess(candidate)
        for output in assessment.outputs:  # validation refuses NaN and infinity
            type(output).model_validate(output.model_dump())
        assert np.isfinite([assessment.slack_db, assessment.safe_slack_db]).all()
        assert assessment.safe_slack_db <= assessment.slack_db
        assert (assessment.slack_db >= 0) == (not assessment.misses)
        stated = [check for check in assessment.checks if not check.implied]
        if all(check.held or not check.implied for check in assessment.checks):
            assert stated == derive_checks(assessment.outputs)
        return assessment

    def _copier(self, side, names, feed, shapes):
        def info(name, source):
            kind = helper.np_dtype_to_tensor_dtype(feed[source].dtype)
            return helper.make_tensor_value_info(name, kind, shapes.get(name))

        graph = helper.make_graph(
            [helper.make_node("Identity", [f"{side}_{name}"], [name]) for name in names],
            side,
            [info(name, name) for name in feed],
            [info(name, f"{side}_{name}") for name in names],
        )
        opsets = [helper.make_opsetid("", 18)]
        return self.save(helper.make_model(graph, opset_imports=opsets, ir_version=8))


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
