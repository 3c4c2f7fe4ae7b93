"""Recordings as a model's inputs: a waveform, the steps of a stream, or Whisper's features."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import soundfile
import soxr

from quantry.catalog import limits
from quantry.engine.data.media import HEARD_SECONDS
from quantry.engine.data.raw.labels import class_labels, file_labels, is_metadata
from quantry.engine.data.raw.spectrograms import whisper_features
from quantry.engine.data.samples import Caption
from quantry.engine.data.signature import Input
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import LABELS, Arrays, Dataset, StoredArray
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.configs import ProcessorConfig
from quantry.files.wording import listed, quoted
from quantry.schemas.inputs import AudioRule

_RATE_INPUT = re.compile(r"sr|sampl(e|ing)_?rate", re.IGNORECASE)
_WHISPER, _WAVEFORM = "WhisperFeatureExtractor", "Wav2Vec2FeatureExtractor"
# These are judgements. Attention over a longer piece takes much memory. Streams stay whole if
# there are enough of them to split into sets. A step is usually about 32 ms.
_PIECE_SECONDS, _ENOUGH_STREAMS, _USUAL_CHUNK = 30, 8, 512
_BLOCK_FRAMES = 1 << 16


def prepare_sounds(files: Sequence[Member], source: DataSource) -> Dataset:
    """A record for each recording, or for each piece of a long one."""
    files = source.drawn(files, lambda file: file.name)
    how = _Preparation.of(source, whole=len(files) >= _ENOUGH_STREAMS)
    given, is_listed = file_labels(files, source)
    classes = class_labels(given, source, is_listed)
    records: dict[str, Arrays] = {}
    captions, used = {}, set()
    for index, file in enumerate(files):
        pieces = list(how.pieces(sound)) if (sound := _decode(file, how.rate)).size else []
        for number, piece in enumerate(pieces[: source.processing.most]):
            shown = file.name or "the recording"
            shown += f", piece {number + 1}" if len(pieces) > 1 else ""
            name = f"recording {shown!r}"
            records[name] = {key: source.spool.add(own) for key, own in how.feed(piece).items()}
            if classes is not None:
                records[name].setdefault(LABELS, source.spool.add(classes[index : index + 1]))
            start = source.spool.add(piece[: HEARD_SECONDS * how.rate].astype(np.float16))
            label = given[index] if len(pieces) == 1 else None
            captions[name] = (Caption(shown, label, sound=partial(_heard, start, how.rate)),)
            used.add(file.name)
    others = (one for one in source.members if not is_metadata(one))
    listing = {file.name for file in files} if source.processing.most else None
    skipped = [m.name for m in others if m.name not in used and (not listing or m.name in listing)]
    if not records:
        message = f"No recording could be decoded: {listed(skipped)}. Copy the files again."
        raise InputError("no_samples", message)
    if skipped:
        message = f"Files that are not recordings, or are empty, were skipped: {listed(skipped)}."
        source.context.warn("files_skipped", message)
    return Dataset(records, typed=False, captions=captions)


def _heard(stored: StoredArray, rate: int) -> tuple[Array, int]:
    return stored.load(), rate


def _decode(file: Member, rate: int) -> Array:
    """One channel at this rate, which is empty if the file cannot be decoded."""
    subject, fix = f"The recording {quoted(file.name)}", "Cut it into shorter ones."
    limits.enforce(file.size, limits.SAMPLE_BYTES, f"{subject} has {{}} bytes", fix)
    try:
        with soundfile.SoundFile(io.BytesIO(file.read())) as sound:
            own = sound.samplerate
            limits.enforce(own, limits.AUDIO_RATE, f"{subject} has {{}} values a second", fix)
            limits.enforce(sound.frames / own, limits.AUDIO_SECONDS, f"{subject} lasts {{}} s", fix)
            blocks = []
            while len(block := sound.read(_BLOCK_FRAMES, "float32", always_2d=True)):
                blocks.append(block.mean(1))
    except soundfile.SoundFileError:
        return np.zeros(0, np.float32)
    values = np.nan_to_num(np.concatenate([np.zeros(0, np.float32), *blocks]), posinf=1, neginf=-1)
    return (
        values if own == rate or not values.size else np.asarray(soxr.resample(values, own, rate))
    )


@dataclass(frozen=True)
class _Preparation:
    input: Input
    rule: AudioRule
    config: ProcessorConfig
    rate_inputs: list[Input]
    streams: bool
    whole: bool

    @classmethod
    def of(cls, source: DataSource, whole: bool) -> "_Preparation":
        config, required = source.processing.configs.processor, source.required
        rates = [each for each in required if _RATE_INPUT.fullmatch(each.name)]
        others = [each for each in required if each not in rates]
        each = next((each for each in others if each.audio), next(iter(others), None))
        kind = config.feature_extractor_type
        is_features = each is not None and each.name == "input_features" and kind != _WHISPER
        if each is None or len(others) > 1 or kind not in ("", _WHISPER, _WAVEFORM) or is_features:
            raise InputError(
                "unsupported_processor",
                f"The data is sound, and the model takes {listed(one.name for one in others)}, "
                "which Quantry cannot make from it. Give the model's whole folder if it has one, "
                "or capture its inputs from your own program with `quantry record`.",
            )
        rule = each.audio or AudioRule(sample_rate=config.sampling_rate or 16_000)
        made = cls(each, rule, config, rates, source.processing.streams, whole)
        guessed_step = made.streams and not (rule.chunk or made._length)
        if guessed_step or not (each.audio or config.sampling_rate):
            step = f", in steps of {_USUAL_CHUNK}" * guessed_step
            source.context.warn(
                "audio_assumed",
                f"The model gets {rule.sample_rate:,} values a second between -1 and 1{step}. "
                f"If it takes others, give {each.name!r} an `audio` rule in the recipe's `inputs`.",
            )
        return made

    @property
    def rate(self) -> int:
        return self.rule.sample_rate

    @property
    def _dims(self) -> Sequence[int | str | None]:
        """The axes of one run, without that of a stream's steps."""
        return (self.input.dims or (None,) * (2 + self.streams))[self.streams :]

    @property
    def _time_axis(self) -> int:
        sizes = [dim if isinstance(dim, int) else 0 for dim in self._dims]
        free = [axis for axis, size in enumerate(sizes) if not size]
        return int(np.argmax(sizes)) if max(sizes, default=0) > 2 or not free else free[-1]

    @property
    def _length(self) -> int | None:
        length = self._dims[self._time_axis] if self._dims else 1
        return length if isinstance(length, int) else None

    def pieces(self, sound: Array) -> Iterator[Array]:
        """Cut a recording into what one run takes. A piece of a fixed length is padded."""
        if self.config.feature_extractor_type == _WHISPER:
            fixed: int | None = self.config.chunk_length * self.rate
        else:
            fixed = None if self.streams else self._length
        most = len(sound) if self.streams and self.whole else fixed or _PIECE_SECONDS * self.rate
        for start in range(0, len(sound), most):
            piece = sound[start : start + most]
            if start == 0 or len(piece) > most // 10:
                yield np.pad(piece, (0, fixed - len(piece))) if fixed else piece

    def feed(self, sound: Array) -> Feed:
        """The inputs for one piece."""
        config, name = self.config, self.input.name
        if config.feature_extractor_type == _WHISPER:
            sizes = config.n_fft, config.hop_length, config.feature_size
            return {name: whisper_features(sound, self.rate, *sizes)[None]}
        if config.feature_extractor_type == _WAVEFORM and config.do_normalize is not False:
            sound = (sound - sound.mean()) / np.sqrt(sound.var() + 1e-7)
        is_integer = self.input.dtype.kind in "iu"
        sound = sound * np.float32(self.rule.scale)
        if is_integer:  # such a model takes 16-bit levels
            sound = np.clip(np.round(sound * (32768 if self.rule.scale == 1 else 1)), -32768, 32767)
        runs = self._steps(sound) if self.streams else sound[None]
        shape = [-1 if axis == self._time_axis else 1 for axis in range(len(self._dims))]
        runs = runs.reshape(len(runs), *shape)
        rates = {
            one.name: np.full([1] * len(one.dims or ()), self.rate) for one in self.rate_inputs
        }
        return {name: runs if self.streams else runs[0], **rates}

    def _steps(self, sound: Array) -> Array:
        overlap = self.rule.overlap
        chunk = self.rule.chunk or (
            max(self._length - overlap, 1) if self._length else _USUAL_CHUNK
        )
        padded = np.pad(sound, (overlap, -len(sound) % chunk))
        steps = np.lib.stride_tricks.sliding_window_view(padded, overlap + chunk)[::chunk]
        excess = "The steps of one recording have {} bytes"
        limits.enforce(4 * steps.size, limits.SAMPLE_BYTES, excess, "Use less `overlap`.")
        return steps
