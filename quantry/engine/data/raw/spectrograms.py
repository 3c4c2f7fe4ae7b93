"""Mel spectrograms, as Whisper takes them and as speech is compared by."""

from functools import cache

import numpy as np

from quantry.engine.tensors.arrays import Array

# Slaney's mel scale: 200/3 Hz a mel up to 1 kHz, and above that 27 mels for a factor of 6.4.
_KNEE_HZ, _HZ_A_MEL, _LOG_STEP = 1000.0, 200 / 3, np.log(6.4) / 27


@cache
def mel_filters(rate: int, window: int, bands: int) -> Array:
    """Triangles of equal area, as [frequency, band], from 0 Hz to half the rate."""
    knee = _KNEE_HZ / _HZ_A_MEL
    top = knee + np.log(rate / 2 / _KNEE_HZ) / _LOG_STEP
    mels = np.linspace(0, top, bands + 2)
    edges = np.where(mels < knee, mels * _HZ_A_MEL, _KNEE_HZ * np.exp((mels - knee) * _LOG_STEP))
    hertz = np.linspace(0, rate // 2, window // 2 + 1)[:, None]
    rising = (hertz - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - hertz) / (edges[2:] - edges[1:-1])
    return np.asarray(np.maximum(np.minimum(rising, falling), 0) * 2 / (edges[2:] - edges[:-2]))


def mel_power(sound: Array, rate: int, window: int, hop: int, bands: int) -> Array:
    """The power in each band, as [frame, band], of Hann windows that are centred on each hop."""
    padded = np.pad(sound.astype(np.float64), window // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, window)[::hop]
    spectra = np.fft.rfft(frames * np.hanning(window + 1)[:-1])
    return np.asarray(np.square(np.abs(spectra)) @ mel_filters(rate, window, bands))


def whisper_features(sound: Array, rate: int, window: int, hop: int, bands: int) -> Array:
    """Whisper's input, as [band, frame]: 80 dB of the logarithm, scaled to about ±1."""
    levels = np.log10(np.maximum(mel_power(sound, rate, window, hop, bands)[:-1].T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)
