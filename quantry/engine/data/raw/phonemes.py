"""Text as the inputs of a Piper voice, by Piper's own phonemizer."""

import unicodedata
from collections.abc import Callable, Mapping

import numpy as np

from quantry.engine.data.batches import no_samples
from quantry.engine.data.samples import Caption
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Dataset
from quantry.errors import InputError
from quantry.files.configs import VoiceConfig
from quantry.files.wording import quoted

_START, _GAP, _END = "^", "_", "$"
# A judgement: about a quarter of a minute of speech. A longer sentence is cut short.
_MOST_PHONEMES, _MOST_CHARACTERS = 250, 2000


def spoken_sentences(texts: Mapping[str, str], source: DataSource) -> Dataset:
    """A record for each sentence of the texts, as Piper speaks one sentence at a time."""
    voice = source.processing.configs.voice
    assert voice is not None
    phonemize, settings = _phonemizer(voice), voice.inference
    sentences = [
        (f"sentence {number} at {where}", text, phonemes[:_MOST_PHONEMES])
        for where, text in texts.items()
        for number, phonemes in enumerate(phonemize(text[:_MOST_CHARACTERS]), 1)
        if any(map(str.isalpha, phonemes))
    ]
    if not sentences:
        raise no_samples()
    records, captions = {}, {}
    for name, text, phonemes in sentences:
        known = [one for one in (_START, *phonemes) if one in voice.phoneme_id_map]
        symbols = [*(symbol for one in known for symbol in (one, _GAP)), _END]
        ids = [number for symbol in symbols for number in voice.phoneme_id_map.get(symbol, ())]
        arrays = {
            "input": [ids],
            "input_lengths": [len(ids)],
            "scales": [settings.noise_scale, settings.length_scale, settings.noise_w],
            "sid": [voice.default_speaker_id],
        }
        wanted = {key: np.array(own) for key, own in arrays.items() if key in source.inputs}
        records[name] = {key: source.spool.add(own) for key, own in wanted.items()}
        captions[name] = (Caption(text),)
    return Dataset(records, typed=False, captions=captions)


def _phonemizer(voice: VoiceConfig) -> Callable[[str], list[list[str]]]:
    if voice.phoneme_type == "text":
        return lambda text: [list(unicodedata.normalize("NFD", text))]
    from piper.phonemize_espeak import EspeakPhonemizer

    espeak, clusters = EspeakPhonemizer(), set(voice.vowel_clusters)

    def phonemize(text: str) -> list[list[str]]:
        clean = text.replace("\0", " ").encode(errors="replace").decode()
        try:
            return espeak.phonemize(voice.espeak.voice, clean, clusters)
        except RuntimeError as error:
            raise _unsupported(f"the eSpeak voice {quoted(voice.espeak.voice)}") from error

    if voice.phoneme_type != "espeak":
        raise _unsupported(f"phonemes of the type {quoted(voice.phoneme_type)}")
    return phonemize


def _unsupported(what: str) -> InputError:
    return InputError(
        "unsupported_processor",
        f"The voice needs {what}, which Quantry lacks. Capture its inputs from your own program "
        "with `quantry record`, and give those as the data.",
    )
