"""The float model's outputs, computed once and kept on disk."""

import pickle
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from quantry.engine.accuracy.channels import ChannelSurvey, OutputChannels
from quantry.engine.accuracy.float_model import run_float_model
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.data.samples import Samples
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.masks import align


@dataclass(frozen=True)
class Golden:
    """All that judging one sample needs, so that its inputs need not be read again."""

    outputs: dict[str, Array]
    keep: dict[str, Array]
    """For each output with padding in it, the positions that count."""
    labels: Array | None


@dataclass(frozen=True)
class OutputSurvey:
    """What the float model's values on all samples show about one output."""

    channels: OutputChannels | None


def needed_outputs(specs: Sequence[OutputSpec]) -> list[str]:
    """The names of the outputs that must be computed to judge these."""
    names = [spec.name for spec in specs]
    companions = [name for one in specs if one.detector for name in one.detector.companions]
    return list(dict.fromkeys(names + companions))


class GoldenOutputs:
    """The float model's outputs for a set of samples. Making one runs every sample."""

    def __init__(
        self, session: CpuSession, samples: Samples, specs: Sequence[OutputSpec], scratch: Path
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="goldens-", dir=scratch))
        names = needed_outputs(specs)

        def compute(index: int) -> Golden:
            sample = samples[index]
            outputs = run_float_model(session, sample, names)
            keep = {}
            for one in specs:
                real = align(sample.feed, one.mask, outputs[one.name].shape) if one.mask else None
                if real is not None and not np.all(real):
                    keep[one.name] = real
            golden = Golden(outputs, keep, sample.labels)
            with (self._folder / str(index)).open("wb") as file:
                pickle.dump(golden, file, protocol=5)
            return golden

        surveys: dict[str, ChannelSurvey] = {}
        for golden in ordered_map(compute, range(len(samples))):
            for one in specs:
                values = golden.outputs[one.name]
                if one.name not in surveys:
                    axes = list(one.channel_axes)
                    surveys[one.name] = ChannelSurvey(values.shape, axes, one.class_axis)
                surveys[one.name].add(values, golden.keep.get(one.name))
        self.surveys = {name: OutputSurvey(one.channels()) for name, one in surveys.items()}

    def __getitem__(self, index: int) -> Golden:
        # Only this class writes these files: no upload is ever unpickled.
        with (self._folder / str(index)).open("rb") as file:
            golden: Golden = pickle.load(file)
        return golden
