"""Running the engine on a model and samples held in memory, and small networks to run it on."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from quantry.catalog.targets import TARGETS
from quantry.engine.devices.cpu import CpuSession, saturates
from quantry.engine.jobs import entry_points as tasks
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import Report
from tests.engine.graphs import build, normal


def session_for(target, path):
    """A stock one, unless the target's full-range weights would saturate on this CPU."""
    options = ort.SessionOptions()
    if not TARGETS[target].pair_safe and saturates():
        options.add_session_config_entry("session.x64quantprecision", "1")
    return CpuSession(path, options=options)


@dataclass
class Result:
    report: Report
    path: Path
    source: Path

    @property
    def model(self):
        return ir.load(self.path)

    @property
    def codes(self):
        return {warning.code for warning in self.report.warnings}

    def nodes(self, op_type):
        return [node for node in self.model.graph.all_nodes() if node.op_type == op_type]

    def layer(self, name):
        return next(layer for layer in self.report.layers if layer.name == name)

    def outputs(self, feeds):
        """The float model's and the quantized one's: for each output, a list over the feeds."""
        sessions = CpuSession(self.source), session_for(self.report.target.name, self.path)
        return [list(zip(*map(session.run, feeds), strict=True)) for session in sessions]

    def sqnr(self, feeds):
        """Of the worst float output, worked out apart from the engine."""
        pairs = zip(*self.outputs(feeds), strict=True)
        return min(sqnr(golden, got) for golden, got in pairs if golden[0].dtype.kind == "f")


def sqnr(golden, got):
    a, b = (np.concatenate([np.ravel(x) for x in side]).astype(float) for side in (golden, got))
    return 10 * np.log10((a**2).sum() / max(((a - b) ** 2).sum(), 1e-30))


def save(folder, model=None, feeds=None):
    path = Path(mkdtemp(dir=folder), "model.onnx" if feeds is None else "data.npz")
    if feeds is None:
        onnx.save(ir.to_proto(model) if isinstance(model, ir.Model) else model, path)
    else:
        np.savez(path, **{f"{i}/{k}": v for i, feed in enumerate(feeds) for k, v in feed.items()})
    return path


def quantize(folder, model, feeds=None, *, evaluation=None, profile=None, devices=(), **recipe):
    source = model if isinstance(model, Path) else save(folder, model)
    output = Path(mkdtemp(dir=folder), "out.onnx")
    report = tasks.quantize(
        source,
        output,
        data=feeds and save(folder, feeds=feeds),
        evaluation=evaluation and save(folder, feeds=evaluation),
        profile=profile,
        dump=output.with_name("dump.npz"),
        devices=devices,
        recipe=Recipe.model_validate(recipe),
    )
    onnx.checker.check_model(output, full_check=True)
    return Result(Report.model_validate_json(report.model_dump_json()), output, source)


def draws(*shape, count=48, seed=0, name="x", scale=1.0):
    random = np.random.default_rng([seed, 99])
    return [{name: (scale * random.normal(size=shape)).astype(np.float32)} for _ in range(count)]


def weight(*shape, seed=0):
    """Scaled so that a layer keeps the size of its input."""
    return normal(*shape, seed=seed) / np.sqrt(shape[0] if len(shape) == 2 else np.prod(shape[1:]))


def residual_network():
    return build(
        """(float[1, 4, 12, 12] x) => (float[1, 10] logits) {
            [stem] a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
            [stem_relu] b = Relu (a)
            [pool] c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
            [inner] d = Conv <pads = [1, 1, 1, 1]> (c, w2, b1)
            [inner_relu] e = Relu (d)
            [outer] f = Conv <pads = [1, 1, 1, 1]> (e, w3, b1)
            [join] g = Add (f, c)
            [join_relu] h = Relu (g)
            [mean] i = GlobalAveragePool (h)
            [flat] j = Flatten (i)
            [head] logits = Gemm (j, w4, b4)
        }""",
        w1=weight(32, 4, 3, 3),
        w2=weight(32, 32, 3, 3),
        w3=weight(32, 32, 3, 3, seed=1),
        w4=weight(32, 10),
        b1=0.1 * normal(32),
        b4=normal(10),
    )


def images(count=48, seed=0):
    return draws(1, 4, 12, 12, count=count, seed=seed)


def language_model(outlier=1.0):
    """One block between a table and a head that is tied to it. `outlier` inflates two channels."""
    table, gain = normal(200, 64), np.ones(64, np.float32)
    gain[[5, 40]] = outlier
    return build(
        """(int64[1, t] ids) => (float[1, t, 200] logits) {
            [embed] e = Gather (table, ids)
            [norm] n = LayerNormalization (e, gain, offset)
            [q] q = MatMul (n, wq)
            [k] k = MatMul (n, wk)
            [v] v = MatMul (n, wv)
            kt = Transpose <perm = [0, 2, 1]> (k)
            s = MatMul (q, kt)
            p = Softmax (s)
            c = MatMul (p, v)
            r = Add (c, e)
            [up] u = MatMul (r, wu)
            ub = Add (u, bu)
            [relu] a = Relu (ub)
            [down] d = MatMul (a, wd)
            h = Add (d, r)
            [head] logits = MatMul (h, tied)
        }""",
        table=table,
        tied=table.T.copy(),
        gain=gain,
        offset=0.1 * normal(64),
        wq=weight(64, 64, seed=1) / gain[:, None] / 3,
        wk=weight(64, 64, seed=2) / gain[:, None] / 3,
        wv=weight(64, 64, seed=3) / gain[:, None],
        wu=weight(64, 128),
        bu=0.1 * normal(128),
        wd=weight(128, 64),
    )


def sentences(count=48, seed=0):
    random = np.random.default_rng([seed, 7])
    return [{"ids": random.integers(0, 200, (1, 12))} for _ in range(count)]


def perceptron(*widths):
    layers = range(len(widths) - 1)
    body = "\n".join(
        f"[dense{i}] y{i} = Gemm ({f'r{i - 1}' if i else 'x'}, w{i}, b{i})"
        + (f"\nr{i} = Relu (y{i})" if i < layers[-1] else "")
        for i in layers
    )
    return build(
        f"(float[n, {widths[0]}] x) => (float[n, {widths[-1]}] y{layers[-1]}) {{ {body} }}",
        **{f"w{i}": weight(widths[i], widths[i + 1], seed=i) for i in layers},
        **{f"b{i}": 0.1 * normal(widths[i + 1], seed=i) for i in layers},
    )
