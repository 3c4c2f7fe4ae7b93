"""The mixes that no other beats in both noise and cost: a knapsack, solved for every price.

Layers' noises add up, and so do their costs, except that calibrated neighbours save the
conversions between them. For a price on noise, a walk along the layers then finds the best mix.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantry.engine.tensors.arrays import Array

# At most so many mixes are told apart. A judgement: a search tries only a handful of them.
_PRICES = 600


@dataclass(frozen=True)
class Menu:
    """The noise and the cost of each of one layer's options."""

    noises: Array
    costs: Array
    calibrated: Array
    saving: float = 0.0
    """Comes off the cost when this layer and the one before it are both calibrated."""


@dataclass(frozen=True)
class Point:
    """A mix, as the index of an option for each layer, with its total noise and cost."""

    picks: tuple[int, ...]
    noise: float
    cost: float


def frontier(menus: Sequence[Menu]) -> list[Point]:
    """Find the mixes that no other beats, from the cheapest to the most accurate."""
    prices = _prices(menus)
    rows = np.arange(len(prices))
    totals, steps = np.zeros((len(prices), 1)), []
    before = np.zeros(1, bool)
    for menu in menus:
        ways = totals[:, :, None] - menu.saving * np.outer(before, menu.calibrated)
        steps.append(ways.argmin(1))
        totals = ways.min(1) + menu.costs + prices[:, None] * menu.noises
        totals -= totals.min(1, keepdims=True)  # or a large noise would drown later costs
        before = menu.calibrated
    picks = np.empty((len(prices), len(menus)), int)
    current = totals.argmin(1)
    for index in reversed(range(len(menus))):
        picks[:, index] = current
        current = steps[index][rows, current]

    points = [point(menus, row) for row in np.unique(picks, axis=0)]
    kept: list[Point] = []
    for one in sorted(points, key=lambda one: (one.cost, one.noise)):
        if not kept or one.noise < kept[-1].noise:
            kept.append(one)
    return kept


def point(menus: Sequence[Menu], picks: Sequence[int] | Array) -> Point:
    """Add up the noise and the cost of one mix."""
    noise = cost = 0.0
    before = False
    for menu, pick in zip(menus, picks, strict=True):
        noise += menu.noises[pick]
        cost += menu.costs[pick] - menu.saving * (before and menu.calibrated[pick])
        before = menu.calibrated[pick]
    return Point(tuple(map(int, picks)), float(noise), float(cost))


def _prices(menus: Sequence[Menu]) -> Array:
    """Prices between those at which some layer changes its mind, and beyond them at both ends."""
    turns = []
    for menu in menus:
        quieter = menu.noises[:, None] - menu.noises
        for saving in {0.0, menu.saving, 2 * menu.saving}:
            costs = menu.costs - saving * menu.calibrated
            dearer = costs - costs[:, None]
            trade = (quieter > 0) & (dearer > 0)
            turns += list(dearer[trade] / quieter[trade])
    if not turns:
        return np.ones(1)
    logs = np.log(np.unique(turns))
    between = np.quantile(logs, np.linspace(0, 1, _PRICES))
    return np.asarray(np.exp(np.r_[logs[0] - 5, between + 1e-6, logs[-1] + 5]))
