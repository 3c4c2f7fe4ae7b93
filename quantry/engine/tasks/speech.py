"""Speaking a text."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from quantry.engine.accuracy.estimates import SampleSums, bootstrapped, power_db
from quantry.engine.data.digests import feed_digest
from quantry.engine.data.media import HEARD_SECONDS, mp3
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.evaluation.application import Probing, Sessions
from quantry.engine.graph.fixed_noise import with_fixed_noise
from quantry.engine.graph.inspect import is_random
from quantry.engine.graph.maps import read_model
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.loop import LoopTask
from quantry.engine.tasks.measured import Measured, ratio
from quantry.engine.tasks.spectral import Spectrogram, spectral_distance
from quantry.engine.tensors.arrays import Array
from quantry.schemas.task_report import ChangedExample

# A distance of 1 dB counts as an SQNR of 30 dB, which puts usable voices near 25 dB.
_DISTANCE_POWER, _BROKEN_NOISE = 1000.0, 1e3
_USUAL_RATE = 22_050


class TextToSpeech(LoopTask):
    """Both models get the same noise, and their sounds are compared by their spectrograms."""

    def prepare(self) -> None:
        super().prepare()
        voice, model = self.setup.configs.voice, self.setup.first.model
        self._rate = voice.audio.sample_rate if voice else _USUAL_RATE
        self._expected: dict[str, Spectrogram] = {}
        if is_random(model):
            if is_random(with_fixed_noise(model)):
                raise self.mismatch("it draws random choices, and not only noise")
            self.context.fixes_noise = True
            self.remarks.append("Its random operators get the same noise in both models.")

    def steadied(self, path: Path, opener: Callable[[Path], DeviceSession]) -> DeviceSession:
        if not self.context.fixes_noise:
            return opener(path)
        with self.context.saved(read_model(path)) as steady:
            return opener(steady)

    def _reference(self, floats: Sessions, sample: Sample) -> Spectrogram:
        key = feed_digest(sample.feed)
        if key not in self._expected:
            found = Spectrogram.of(floats[0].run(sample.feed)[0], self._rate)
            if found is None:
                raise self.mismatch("its first output is no sound")
            self._expected[key] = found
        return self._expected[key]

    def compare(
        self, floats: Sessions, sessions: Sessions, sample: Sample
    ) -> ChangedExample | None:
        ours, sound = self._reference(floats, sample), sessions[0].run(sample.feed)[0]
        if (theirs := Spectrogram.of(sound, self._rate)) is None:
            return None
        start = np.ravel(sound)[: HEARD_SECONDS * self._rate].copy()

        def sounds() -> dict[str, str]:
            both = floats[0].run(sample.feed)[0], start
            return {"float_speech": mp3(both[0], self._rate), "speech": mp3(both[1], self._rate)}

        lengths = [f"{one.seconds:.2f} s of speech" for one in (ours, theirs)]
        distance = spectral_distance(ours, theirs)
        return example(sample.caption(), lengths[0], lengths[1], distance, sounds)

    def measure(self, compared: Sequence[ChangedExample], fresh: float) -> Measured:
        sums = SampleSums(np.array([[one.change, 1] for one in compared]))
        distance = bootstrapped(ratio, sums, lambda mean: 2 * power_db(mean), (0, np.inf))
        return Measured({"spectral_distance": distance}, compared)

    def probing(self, part: int, floats: Sessions, samples: Samples) -> Probing:
        def meter(few: Samples) -> _SpectralNoise:
            return _SpectralNoise([self._reference(floats, sample) for sample in few], self._rate)

        return Probing(samples, meter)


class _SpectralNoise:
    def __init__(self, expected: Sequence[Spectrogram], rate: int) -> None:
        self._expected, self._rate = expected, rate

    def noise(self, index: int, outputs: Sequence[Any]) -> Array:
        got = Spectrogram.of(outputs[0], self._rate)
        if got is None:
            return np.array([_BROKEN_NOISE])
        return np.array([spectral_distance(self._expected[index], got) ** 2 / _DISTANCE_POWER])
