"""How much a tensor's rounding noise counts, given that samples are also judged one by one."""

from collections.abc import Sequence

import numpy as np

from quantry.catalog.metrics import MEDIAN_MARGIN_DB, P5_MARGIN_DB

# A judgement: past 20 dB, a narrower range no longer saves the quiet samples from 8 bits.
_MOST_WEIGHT = 100.0
_QUIET_SHARE = 0.05


def quiet_weight(powers: Sequence[float]) -> float:
    """The factor by which the same noise misses a limit on single samples before the summed one.

    `powers` has the tensor's mean square in each run. It is 1 for samples of like loudness.
    """
    heard = np.array([power for power in powers if 0 < power < np.inf])
    if not heard.size:
        return 1.0
    quiet, median = np.quantile(heard, [_QUIET_SHARE, 0.5])
    allowed = min(median * 10 ** (MEDIAN_MARGIN_DB / 10), quiet * 10 ** (P5_MARGIN_DB / 10))
    return round(float(np.clip(np.sort(heard).mean() / allowed, 1, _MOST_WEIGHT)), 2)
