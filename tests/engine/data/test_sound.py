"""Recordings in any format and at any rate become the same waveform."""

import numpy as np
import pytest
import soundfile

from quantry.catalog import limits
from quantry.engine.data.raw.spectrograms import mel_filters, whisper_features
from quantry.errors import InputError

WAVE = {"wave": ["n", "samples"]}


def tone(rate, seconds=1.0, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("name", "rate", "least_db"),
    [
        ("a.wav", 16_000, 80),
        ("a.WAV", 44_100, 60),
        ("a.flac", 8000, 60),
        ("a.ogg", 48_000, 25),
        ("a.mp3", 22_050, 20),
    ],
)
def test_each_format_gives_the_same_waveform(load, tmp_path, name, rate, least_db):
    soundfile.write(tmp_path / name, np.stack([1.5 * tone(rate), 0.5 * tone(rate)], 1), rate)
    (sample,) = load(WAVE, tmp_path / name)
    got, expected = sample.feed["wave"][0, 2000:14_000], tone(16_000)[2000:14_000]
    assert 10 * np.log10(np.sum(expected**2) / np.sum((got - expected) ** 2)) > least_db
    assert "audio_assumed" in load.warnings


def test_a_rule_sets_the_rate_and_a_fixed_length_cuts_the_recording(load, tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(16_000, 2.5, hertz=441.3), 16_000)
    inputs = {"wave": [1, 8000, 1], "sr": ("int64", [])}
    rule = {"name": "wave", "audio": {"sample_rate": 8000, "scale": 32768}}
    samples = list(load(inputs, tmp_path / "a.wav", [rule]))
    assert [one.feed["sr"].item() for one in samples] == [8000] * 3
    assert samples[1].feed["wave"].max() == pytest.approx(16384, rel=0.01)
    assert not samples[2].feed["wave"][0, 4100:].any()
    assert not load.warnings


def test_metadata_labels_the_files_and_a_damaged_one_is_named(load, tmp_path):
    folder = tmp_path / "clips"
    (folder / "in").mkdir(parents=True)
    for index in range(2):
        soundfile.write(folder / "in" / f"{index}.wav", tone(16_000, hertz=300 + index), 16_000)
    (folder / "in" / "2.wav").write_bytes(b"RIFF\0\0\0\0WAVEjunk")
    (folder / "metadata.csv").write_text("file_name,label\nin\\1.wav,4\n./in/0.wav,3\nin/2.wav,1\n")
    assert [one.labels.item() for one in load(WAVE, folder)] == [3, 4]
    assert "'in/2.wav'" in load.warnings["files_skipped"]


def test_a_recording_past_the_limit_is_refused(load, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "AUDIO_SECONDS", 2)
    soundfile.write(tmp_path / "a.flac", np.zeros(48_000), 16_000)
    with pytest.raises(InputError, match="lasts more than 2 s"):
        load(WAVE, tmp_path / "a.flac")


def test_a_tone_lights_its_own_mel_band():
    features = whisper_features(tone(16_000, hertz=1000), 16_000, 400, 160, 80)
    assert features.shape == (80, 100)
    assert features[:, 50].argmax() == mel_filters(16_000, 400, 80)[25].argmax()
    assert np.ptp(features) == pytest.approx(2)
