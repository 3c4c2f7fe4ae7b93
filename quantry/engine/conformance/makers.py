"""For each operator in the catalog, how to draw a node with random operands and attributes."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from quantry.engine.conformance.draft import Draft, Step, Tensor, fixed

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def _conv(op: str, draft: Draft) -> Step:
    x = draft.operand(4) if draft.chance(0.85) else draft.operand(3)
    channels, spatial = x.shape[1], x.rank - 2
    group = draft.one_of(1, 1, channels, math.gcd(channels, 2))
    filters = draft.integer(1, 2) if group > 2 else draft.one_of(2, 3, 8)
    kernel = [draft.integer(1, min(3, size)) for size in x.shape[2:]]
    attributes = {"group": group, "kernel_shape": kernel, "strides": draft.integers(1, 2, spatial)}
    attributes["pads"] = [draft.integer(0, (size - 1) // 2) for size in kernel * 2]
    terms = channels // group * math.prod(kernel)
    if op == "Conv":
        weight = draft.weight([filters * group, channels // group, *kernel], terms, 0)
        if min(x.shape[2:]) >= 5 and draft.chance(0.3):
            attributes["dilations"] = [2] * spatial
    else:
        weight = draft.weight([channels, filters, *kernel], terms, 1 if group == 1 else None)
    return Step(op, [x, weight, draft.bias(filters * group)], attributes)


def _gemm(draft: Draft) -> Step:
    x, columns = draft.operand(2), draft.features()
    trans_a, trans_b = int(draft.chance(0.2)), int(draft.chance())
    terms = x.shape[1 - trans_a]
    weight = draft.weight([columns, terms] if trans_b else [terms, columns], terms, 1 - trans_b)
    attributes = {"transA": trans_a, "transB": trans_b, "alpha": draft.one_of(1.0, 1.0, 0.5)}
    return Step("Gemm", [x, weight, draft.bias(columns)], attributes)


def _matmul(draft: Draft) -> Step:
    x, other = draft.operand(), draft.features()
    rows, terms = x.shape[-2:]
    if draft.chance(0.15):
        return Step("MatMul", [draft.weight([other, rows], rows), x])
    if draft.chance(0.25):
        values = draft.weight([*x.shape[:-2], terms, other], terms).values
        return Step("MatMul", [x, Tensor(values, "input")])
    return Step("MatMul", [x, draft.weight([terms, other], terms, 1)])


def _einsum(draft: Draft) -> Step:
    x = draft.operand()
    lead, terms = "abc"[: x.rank - 1], x.shape[-1]
    weight = draft.weight([draft.features(), terms], terms, 0)
    return Step("Einsum", [x, weight], {"equation": f"{lead}i,oi->{lead}o"})


def _recurrent(op: str, draft: Draft) -> Step:
    x, hidden = draft.operand(3), draft.one_of(2, 5, 8)
    direction = draft.one_of("forward", "forward", "reverse", "bidirectional")
    ways, rows = 1 + (direction == "bidirectional"), _GATES[op] * hidden
    weight = draft.weight([ways, rows, x.shape[2]], x.shape[2])
    recurrence = draft.weight([ways, rows, hidden], 4 * hidden)
    attributes = {"hidden_size": hidden, "direction": direction}
    if op == "GRU":
        attributes["linear_before_reset"] = draft.integer(0, 1)
    return Step(op, [x, weight, recurrence, draft.bias(ways, 2 * rows)], attributes)


def _gather(draft: Draft) -> Step:
    if draft.chance():
        table = Tensor(draft.noise([draft.integer(2, 40), draft.features()]), "constant")
        rows = draft.rng.integers(0, table.shape[0], draft.integers(2, 4, draft.integer(1, 2)))
        return Step("Gather", [table, Tensor(rows, "input")])
    x = draft.operand()
    axis = draft.axis(x.rank)
    indices = [draft.axis(x.shape[axis]) for _ in range(draft.integer(1, 5))]
    return Step("Gather", [x, fixed(indices)], {"axis": axis})


def _broadcast_partner(draft: Draft, x: Tensor) -> Tensor:
    if draft.chance(0.6):
        return draft.partner(x.shape)
    return draft.partner([draft.one_of(1, size) for size in x.shape[draft.integer(0, x.rank) :]])


def _binary(op: str, draft: Draft) -> Step:
    x = draft.operand()
    return Step(op, [x, _broadcast_partner(draft, x)][:: draft.one_of(1, -1)])


def _where(draft: Draft) -> Step:
    x = draft.operand()
    condition = Tensor(draft.noise(x.shape) > 0, draft.one_of("input", "constant"))
    return Step("Where", [condition, x, _broadcast_partner(draft, x)])


def _pool(op: str, draft: Draft) -> Step:
    x = draft.operand(4)
    kernel = [draft.integer(min(2, size), min(3, size)) for size in x.shape[2:]]
    pads = [draft.integer(0, size // 2) for size in kernel * 2]
    attributes = {"kernel_shape": kernel, "pads": pads, "strides": draft.integers(1, 2, 2)}
    counted = {"count_include_pad": draft.integer(0, 1)} if op == "AveragePool" else {}
    return Step(op, [x], {**attributes, **counted})


def _along_an_axis(op: str, draft: Draft) -> Step:
    x = draft.operand()
    return Step(op, [x], {"axis": draft.axis(x.rank)})


def _concat(draft: Draft) -> Step:
    x = draft.operand()
    others = [draft.partner(x.shape) for _ in range(draft.integer(1, 2))]
    return Step("Concat", [x, *others], {"axis": draft.axis(x.rank)})


def _pad(draft: Draft) -> Step:
    x, mode = draft.operand(), draft.one_of("constant", "constant", "edge", "reflect")
    most = [min(2, size - 1) if axis >= x.rank - 2 else 0 for axis, size in enumerate(x.shape)]
    pads = fixed([draft.integer(0, limit) for limit in most * 2])
    inside = draft.rng.uniform(x.values.min(), x.values.max())
    value = fixed(inside, np.float32) if mode == "constant" and draft.chance(0.7) else None
    return Step("Pad", [x, pads, value], {"mode": mode})


def _one_hot(draft: Draft) -> Step:
    depth = draft.integer(2, 8)
    indices = draft.rng.integers(0, depth, draft.integers(2, 4, draft.integer(1, 3)))
    inputs = [Tensor(indices, "input"), fixed(depth), fixed(draft.noise([2]), np.float32)]
    return Step("OneHot", inputs, {"axis": draft.axis(indices.ndim + 1)})


def _reshape(draft: Draft) -> Step:
    x = draft.operand(2, 3, 4, 5)
    shape, left = [], x.values.size
    for _ in range(draft.integer(1, 3)):
        shape.append(draft.one_of(*(size for size in range(1, 9) if left % size == 0)))
        left //= shape[-1]
    return Step("Reshape", [x, fixed([*shape, draft.one_of(left, -1)])])


def _transpose(draft: Draft) -> Step:
    x = draft.operand(2, 3, 4, 5)
    return Step("Transpose", [x], {"perm": draft.rng.permutation(x.rank).tolist()})


def _with_a_spare_axis(draft: Draft) -> tuple[Tensor, int]:
    x = draft.operand(3, 4, 5)
    if 1 not in x.shape:
        x = draft.input([1, *draft.shape(2)])
    return x, x.shape.index(1)


def _squeeze(draft: Draft) -> Step:
    x, axis = _with_a_spare_axis(draft)
    return Step("Squeeze", [x, fixed([axis])])


def _expand(draft: Draft) -> Step:
    x, axis = _with_a_spare_axis(draft)
    shape = [draft.integer(2, 3) if index == axis else 1 for index in range(x.rank)]
    return Step("Expand", [x, fixed(shape)])


def _unsqueeze(draft: Draft) -> Step:
    x = draft.operand()
    return Step("Unsqueeze", [x, fixed([draft.axis(x.rank + 1)])])


def _slice(draft: Draft) -> Step:
    x = draft.operand()
    axis, stride = draft.axis(x.rank), draft.one_of(1, 1, 2, -1)
    start = draft.integer(0, x.shape[axis] // 3)
    ends = (start, x.shape[axis]) if stride > 0 else (-1 - start, -1 - x.shape[axis])
    return Step("Slice", [x, *(fixed([number]) for number in (*ends, axis, stride))])


def _split(draft: Draft) -> Step:
    x = draft.operand()
    axis = int(np.argmax(x.shape))
    first = draft.integer(1, x.shape[axis] - 1)
    return Step("Split", [x, fixed([first, x.shape[axis] - first])], {"axis": axis}, results=2)


def _tile(draft: Draft) -> Step:
    x = draft.operand()
    return Step("Tile", [x, fixed(draft.integers(1, 2, x.rank))])


def _depth_to_space(draft: Draft) -> Step:
    x = draft.operand(4)
    if x.shape[1] % 4:
        x = draft.input([1, draft.one_of(4, 8), *draft.integers(2, 4, 2)])
    return Step("DepthToSpace", [x], {"blocksize": 2, "mode": draft.one_of("DCR", "CRD")})


def _top_k(draft: Draft) -> Step:
    x = draft.operand()
    axis = draft.axis(x.rank)
    attributes = {"axis": axis, "largest": draft.integer(0, 1)}
    return Step("TopK", [x, fixed([draft.integer(1, x.shape[axis])])], attributes, results=2)


def _resize(draft: Draft) -> Step:
    x = draft.operand(4)
    sizes = fixed([*x.shape[:2], *(size * draft.integer(1, 2) for size in x.shape[2:])])
    attributes = draft.one_of(
        {
            "mode": "nearest",
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "floor",
        },
        {"mode": "nearest"},
        {"mode": "linear"},
    )
    return Step("Resize", [x, None, None, sizes], attributes)


def _clip(draft: Draft) -> Step:
    low, high = draft.one_of((0, 6), (-1, 1), (-0.5, 1.25))
    return Step("Clip", [draft.operand(), fixed(low, np.float32), fixed(high, np.float32)])


MAKERS: Mapping[str, Callable[[Draft], Step]] = {
    **{op: partial(_conv, op) for op in ("Conv", "ConvTranspose")},
    **{op: partial(_recurrent, op) for op in _GATES},
    **{op: partial(_binary, op) for op in ("Add", "Mul")},
    **{op: partial(_pool, op) for op in ("AveragePool", "MaxPool")},
    **{op: partial(_along_an_axis, op) for op in ("Softmax", "Flatten")},
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Einsum": _einsum,
    "Gather": _gather,
    "Where": _where,
    "GlobalAveragePool": lambda draft: Step("GlobalAveragePool", [draft.operand(3, 4)]),
    "LeakyRelu": lambda draft: Step("LeakyRelu", [draft.operand()], {"alpha": 0.1}),
    "Sigmoid": lambda draft: Step("Sigmoid", [draft.operand()]),
    "Identity": lambda draft: Step("Identity", [draft.operand()]),
    "Relu": lambda draft: Step("Relu", [draft.operand()]),
    "Clip": _clip,
    "Concat": _concat,
    "Pad": _pad,
    "OneHot": _one_hot,
    "Reshape": _reshape,
    "Transpose": _transpose,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Slice": _slice,
    "Split": _split,
    "Expand": _expand,
    "Tile": _tile,
    "DepthToSpace": _depth_to_space,
    "TopK": _top_k,
    "Resize": _resize,
}
