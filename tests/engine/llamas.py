"""Small decoders with RMS norms, whose residual stream has a few very large channels."""

import numpy as np

from tests.engine.graphs import build, normal
from tests.engine.runs import weight

WIDTH, TOKENS = 64, 200


def llama(blocks=3, tied=True, biased=False, ending="[head] logits = MatMul (last, head)"):
    loud = np.ones(WIDTH, np.float32)
    loud[[3, 21, 50]] = 12
    table = normal(TOKENS, WIDTH) * loud
    head = table.T.copy() if tied else normal(WIDTH, TOKENS, seed=9)
    constants = {"table": table, "head": head, "gain": (0.5 + normal(WIDTH) ** 2) / 8 / loud}
    body = "[embed] r0 = Gather (table, ids)"
    for i in range(blocks):
        body += f"""
            [norm{i}] n{i} = RMSNormalization (r{i}, gain{i})
            [gate{i}] g{i} = MatMul (n{i}, wg{i})
            [up{i}] u{i} = MatMul (n{i}, wu{i})
            s{i} = Tanh (g{i})
            m{i} = Mul (s{i}, u{i})
            [down{i}] d{i} = MatMul (m{i}, wd{i})
            {f"[add{i}] b{i} = Add (d{i}, bias{i})" if biased else ""}
            r{i + 1} = Add (r{i}, {"b" if biased else "d"}{i})"""
        constants |= {
            f"gain{i}": (0.5 + np.abs(normal(WIDTH, seed=i))) * 2 / loud,
            f"wg{i}": weight(WIDTH, 96, seed=10 + i),
            f"wu{i}": weight(WIDTH, 96, seed=20 + i),
            f"wd{i}": weight(96, WIDTH, seed=30 + i) * loud,
        } | ({f"bias{i}": normal(WIDTH, seed=40 + i)} if biased else {})
    return build(
        f"""(int64[1, t] ids) => (float[1, t, {TOKENS}] logits) {{
            {body}
            [final] last = RMSNormalization (r{blocks}, gain)
            {ending}
        }}""",
        opset=23,
        **constants,
    )


def texts(count=64, seed=0):
    random = np.random.default_rng([seed, 5])
    return [{"ids": random.integers(0, TOKENS, (1, 32))} for _ in range(count)]
