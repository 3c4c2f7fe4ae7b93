from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from quantry.engine.search.frontier import Menu, frontier, point


@given(st.integers(0, 10_000))
def test_no_mix_beats_a_point_of_the_frontier_and_both_ends_are_there(seed):
    random = np.random.default_rng(seed)
    menus = [
        Menu(
            random.random(3) ** 4,
            1 + random.random(3),
            np.array([1, 0, 0], bool),
            random.random() / 2,
        )
        for _ in range(4)
    ]
    every = [point(menus, picks) for picks in product(range(3), repeat=4)]
    found = frontier(menus)
    for one in found:
        assert not any(other.cost < one.cost and other.noise < one.noise for other in every)
    assert found[0].cost == min(one.cost for one in every)
    assert found[-1].noise == min(one.noise for one in every)


def test_a_lone_integer_layer_is_not_worth_its_conversions_but_a_run_of_them_is():
    def menus(count):
        return [
            Menu(np.array([1.0, 0.0]), np.array([1.2, 1.0]), np.array([True, False]), 0.7)
        ] * count

    assert frontier(menus(1))[0].picks == (1,)
    assert frontier(menus(3))[0].picks == (0, 0, 0)
