"""Seeded random graphs over the catalog's operators."""

from collections.abc import Sequence

import numpy as np

from quantry.engine.conformance.draft import Draft
from quantry.engine.conformance.makers import MAKERS
from quantry.engine.tensors.arrays import Array

# Judgements, not tuned. `_is_usable` says what each is for.
_ELEMENTS = range(2, 2049)
_LARGEST_VALUE = 6.0
_LEAST_SPREAD = 0.05


def random_graph(seed: int, size: int, operators: Sequence[str] = tuple(MAKERS)) -> Draft:
    """Draw random nodes until `size` of them give results that are worth comparing."""
    draft = Draft(np.random.default_rng([seed, size]))
    while len(draft.steps) < size:
        step = MAKERS[draft.one_of(*operators)](draft)
        results = step.evaluate()
        if all(_is_usable(values) for values in results if values.dtype.kind == "f"):
            draft.add(step, results)
    return draft


def _is_usable(values: Array) -> bool:
    """Whether a result is small enough to run quickly, bounded as the criteria need, and varied."""
    return bool(
        values.size in _ELEMENTS
        and np.abs(values).max() <= _LARGEST_VALUE
        and np.ptp(values) >= _LEAST_SPREAD
    )
