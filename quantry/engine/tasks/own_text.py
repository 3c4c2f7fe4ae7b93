"""Text that a language model writes itself, to calibrate on beside the user's.

Rounding is fitted to the calibration text, at the expense of every other kind. What the model
samples from random first tokens is drawn from all that it was trained on, as in LLM-QAT.
"""

from collections.abc import Callable

import numpy as np

from quantry.engine.compute.parallel import ordered_map
from quantry.engine.loops.decoder import Decoding
from quantry.engine.tensors.arrays import Array

# A step reads all the weights once, however many texts it continues. A judgement.
_BATCH = 16


def sampled_texts(
    start: Callable[[], Decoding], count: int, length: int, advance: Callable[[float], None]
) -> list[Array]:
    """So many texts, each as [1, length] tokens. They are the same at every call."""
    vocabulary = start().step(np.zeros((1, 1), np.int64)).shape[-1]

    def batch(first: int) -> Array:
        random, decoding = np.random.default_rng(first), start()
        tokens = [random.integers(vocabulary, size=(min(_BATCH, count - first), 1))]
        while len(tokens) < length:
            tokens.append(_drawn(decoding.step(tokens[-1])[:, -1], random))
            advance(min((first + _BATCH * len(tokens) / length) / count, 1))
        return np.hstack(tokens)

    return [row[None] for rows in ordered_map(batch, range(0, count, _BATCH)) for row in rows]


def _drawn(logits: Array, random: np.random.Generator) -> Array:
    scores = np.nan_to_num(logits.astype(np.float32))
    sums = np.cumsum(np.exp(scores - scores.max(1, keepdims=True)), 1)
    return np.asarray((sums < random.random((len(sums), 1)) * sums[:, -1:]).sum(1, keepdims=True))
