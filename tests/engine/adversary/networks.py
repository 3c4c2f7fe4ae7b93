"""Networks of many kinds, each of which can be built sound or with one kind of damage."""

from dataclasses import dataclass

import numpy as np

from tests.engine.graphs import build

WIDTH, HIDDEN = 48, 96

# What follows the scores `s`, the outputs, and the number of scores.
HEADS = {
    "regression": ("y = Identity (s)", "float[n, 1] y", 1),
    "offset": ("y = Add (s, offset)", "float[n, 3] y", 3),
    "embedding": ("y = Identity (s)", "float[n, 64] y", 64),
    "logits": ("logits = Identity (s)", "float[n, 10] logits", 10),
    "shifted logits": ("logits = Add (s, offset)", "float[n, 10] logits", 10),
    "probabilities": ("y = Softmax (s)", "float[n, 6] y", 6),
    "sigmoid": ("y = Sigmoid (s)", "float[n, 1] y", 1),
    "label": ("label = ArgMax <axis = 1, keepdims = 0> (s)", "int64[n] label", 8),
    "features and label": (
        "y = Identity (r) label = ArgMax <axis = 1, keepdims = 0> (s)",
        f"float[n, {HIDDEN}] y, int64[n] label",
        8,
    ),
    "loud and faint": (
        "y = Mul (r, offset) faint = Mul (s, small)",
        f"float[n, {HIDDEN}] y, float[n, 8] faint",
        8,
    ),
    "map": ("y = Reshape (s, planes)", "float[n, 4, 4, 4] y", 64),
}
DECIDING = ("logits", "shifted logits", "probabilities", "sigmoid", "label")
DAMAGES = (
    "none",
    "noise",
    "coarse input",
    "clipped",
    "constant",
    "other head",
    "dead zone",
    "one region",
    "gain",
    "swapped",
)


@dataclass(frozen=True)
class Network:
    head: str
    seed: int
    skew: float
    """Added to the first class's score, which makes the other classes rare."""

    def model(self, damage="none", amount=0.0, typical=1.0, peak=1.0):
        """`amount` runs from 0 to 1. `typical` and `peak` are magnitudes of the data."""
        tail, outputs, scores = HEADS[self.head]
        random, harm = np.random.default_rng([self.seed, 1]), np.random.default_rng([self.seed, 2])
        first = random.normal(size=(WIDTH, HIDDEN)) / WIDTH**0.5
        last = 3 * random.normal(size=(HIDDEN, scores)) / HIDDEN**0.5
        last -= last.mean(0)
        bias = np.zeros(scores)
        bias[0] = self.skew
        constants = {"offset": random.choice([-100.0, 30.0, 290.0]), "small": 1e-3}
        entry, middle = "v = Identity (x)", "s = Add (p, bias)"
        match damage:
            case "noise":
                last = last + harm.normal(size=last.shape) * last.std() * 10 ** (-3 * amount)
            case "coarse input":
                constants["step"] = peak * 2 ** (-2 - 10 * amount)
                entry = "c = Div (x, step) d = Round (c) v = Mul (d, step)"
            case "clipped":
                constants |= {"top": typical * (1 + 5 * amount), "bottom": -typical * 6}
                entry = "v = Clip (x, bottom, top)"
            case "constant":
                last = 0 * last
            case "other head":
                last = harm.permutation(last)
            case "dead zone":
                entry = f"v = Shrink <lambd = {peak * 10 ** (-1 - 3 * amount):.9f}> (x)"
            case "one region":
                constants |= {"pick": np.eye(WIDTH, 1), "edge": typical * 2 * amount}
                middle = (
                    "k = MatMul (x, pick) odd = Greater (k, edge) wrong = Neg (p) "
                    "q = Where (odd, wrong, p) s = Add (q, bias)"
                )
            case "gain":
                last = last * (1 + 10 ** (-3 * amount))
            case "swapped":
                last = last[:, [*range(scores - 2), *range(scores)[:-3:-1]]]
        body = f"{entry} h = MatMul (v, first) r = Relu (h) p = MatMul (r, last) {middle} {tail}"
        constants |= {"first": first, "last": last, "bias": bias, "planes": [-1, 4, 4, 4]}
        used = {name: value for name, value in constants.items() if name in body}
        return build(f"(float[n, {WIDTH}] x) => ({outputs}) {{ {body} }}", **used)
