"""Data of the shapes that have misled verdicts. Each function draws rows from one population."""

import numpy as np

from tests.engine.adversary.networks import WIDTH


def _plain(random, count):
    return random.normal(size=(count, WIDTH))


def _scaled(share, factor):
    def draw(random, count):
        return _plain(random, count) * np.where(random.random((count, 1)) < share, factor, 1)

    return draw


def _repeated(random, count):
    rows = _plain(random, count)
    rows[random.random(count) < 0.4] = np.linspace(-9, 9, WIDTH)
    return rows


POPULATIONS = {
    "plain": _plain,
    "few loud": _scaled(0.1, 100),
    "many quiet": _scaled(0.3, 0.01),
    "any loudness": lambda random, n: _plain(random, n) * 10 ** random.uniform(-1.5, 1.5, (n, 1)),
    "offset": lambda random, n: _plain(random, n) + 5 * np.cos(np.arange(WIDTH)),
    "repeated": _repeated,
    "sparse": lambda random, n: _plain(random, n) * (random.random((n, WIDTH)) < 0.15),
    "heavy tails": lambda random, n: random.standard_t(3, (n, WIDTH)),
}
