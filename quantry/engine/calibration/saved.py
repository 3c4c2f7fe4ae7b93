"""A profile to and from its file."""

import json
from pathlib import Path

import numpy as np

from quantry.engine.calibration.histogram import StreamingHistogram
from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.statistics import ChannelStatistics, TensorProfile
from quantry.engine.data.samples import Seen
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.profiles import read_profile
from quantry.schemas.profile import (
    HISTOGRAM_BINS,
    SavedChannels,
    SavedHistogram,
    SavedTensor,
)

_ZERO_BIN = HISTOGRAM_BINS // 2


def save_profile(profile: Profile, fingerprint: str, seen: Seen, path: Path) -> None:
    """Write a line for each tensor, opening with its range, so that an editor can cope."""
    lines = ",\n".join(
        f"  {json.dumps(name)}: {_saved(tensor).model_dump_json(exclude_defaults=True)}"
        for name, tensor in profile.items()
    )
    path.write_text(
        f'{{"version": 2,\n "fingerprint": "{fingerprint}",\n "tensors": {{\n{lines}\n }},\n'
        f' "samples": {json.dumps(list(seen.runs))},\n "rows": {json.dumps(seen.rows)}}}\n',
        encoding="utf-8",
    )


def load_profile(path: Path, fingerprint: str) -> tuple[Profile, Seen]:
    """Read a profile, and the hashes of the samples that it has seen."""
    saved = read_profile(path)
    if saved.fingerprint != fingerprint:
        raise InputError(
            "profile_mismatch",
            f"The profile was made for another model (fingerprint {saved.fingerprint[:12]}, where "
            f"this model's is {fingerprint[:12]}). Profile this model, or leave the profile out.",
        )
    tensors = {name: _loaded(tensor) for name, tensor in saved.tensors.items()}
    return tensors, Seen(saved.samples, saved.rows)


def _saved(tensor: TensorProfile) -> SavedTensor:
    saved = SavedTensor(
        min=tensor.low,
        max=tensor.high,
        unbounded=tensor.unbounded,
        quiet_weight=tensor.quiet_weight,
    )
    if histogram := tensor.histogram:
        filled = np.flatnonzero(histogram.counts)
        first, end = (filled[0], filled[-1] + 1) if filled.size else (_ZERO_BIN, _ZERO_BIN)
        saved.histogram = SavedHistogram(
            observed=(tensor.low, tensor.high),
            exponent=histogram.exponent,
            first=int(first) - _ZERO_BIN,
            counts=histogram.counts[first:end].tolist(),
            zeros=histogram.zeros,
        )
    if tensor.channels:
        columns: dict[str, Array] = vars(tensor.channels)
        saved.channels = SavedChannels(**{key: row.tolist() for key, row in columns.items()})
    return saved


def _loaded(saved: SavedTensor) -> TensorProfile:
    histogram = channels = None
    # A tool that rewrites the file may round the numbers without meaning to edit them.
    if saved.histogram and np.allclose(saved.histogram.observed, (saved.min, saved.max), 1e-6, 0):
        histogram = StreamingHistogram(saved.histogram.exponent, zeros=saved.histogram.zeros)
        first = saved.histogram.first + _ZERO_BIN
        histogram.counts[first : first + len(saved.histogram.counts)] = saved.histogram.counts
    if saved.channels:
        channels = ChannelStatistics(
            **{key: np.array(row, np.float32) for key, row in saved.channels}
        )
    return TensorProfile(
        saved.min, saved.max, histogram, channels, saved.unbounded, saved.quiet_weight
    )
