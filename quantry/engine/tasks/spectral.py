"""How far two sounds are apart, whatever their phases and however their syllables are timed."""

from dataclasses import dataclass
from math import log

import numpy as np
from scipy.spatial.distance import cdist

from quantry.engine.compute.compiled import compiled
from quantry.engine.data.raw.spectrograms import mel_power
from quantry.engine.tensors.arrays import Array

# Vocoders are usually trained on spectrograms of these sizes.
_WINDOW, _HOP, _BANDS = 1024, 256, 80
# These are judgements. What lies this far under the loudest band is not heard. A length may change
# by 5% for nothing, and each further 10% adds 4 dB, which aligning would otherwise hide.
_HEARD_DB, _FREE_STRETCH, _STRETCH_DB = 60.0, 0.05, 40.0
_MOST_FRAMES = 4096  # aligning takes memory for each pair of frames


@dataclass(frozen=True)
class Spectrogram:
    """The level of each frame and band, in dB."""

    levels: Array
    seconds: float

    @classmethod
    def of(cls, sound: Array, rate: int) -> "Spectrogram | None":
        """Gives None for what is no sound: empty, or not finite."""
        values = np.ravel(sound)
        if not values.size or values.dtype.kind not in "fi" or not np.isfinite(values).all():
            return None
        padded = np.pad(values[: _MOST_FRAMES * _HOP], (0, max(_WINDOW - len(values), 0)))
        power = np.maximum(mel_power(padded, rate, _WINDOW, _HOP, _BANDS), 1e-20)
        return cls((10 * np.log10(power)).astype(np.float32), len(values) / rate)


def spectral_distance(expected: Spectrogram, got: Spectrogram) -> float:
    """The mean over aligned frames of the root mean square difference of their bands, in dB."""
    floor = expected.levels.max() - _HEARD_DB
    apart = cdist(np.maximum(expected.levels, floor), np.maximum(got.levels, floor)) / _BANDS**0.5
    stretch = max(abs(log(got.seconds / expected.seconds)) - _FREE_STRETCH, 0)
    return float(_aligned_mean(apart)) + _STRETCH_DB * stretch


@compiled(nogil=True)
def _aligned_mean(apart: Array) -> float:
    """Dynamic time warping. A diagonal step counts twice, so all paths have the same length."""
    rows, columns = apart.shape
    best = np.full(columns + 1, np.inf)
    best[0] = 0.0
    for row in range(rows):
        diagonal, best[0] = best[0], np.inf
        for column in range(columns):
            cost, above = apart[row, column], best[column + 1]
            best[column + 1] = cost + min(diagonal + cost, above, best[column])
            diagonal = above
    return float(best[columns] / (rows + columns))
