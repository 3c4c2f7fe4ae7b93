"""How much of a layer's noise reaches the model's outputs.

One session holds every layer both ways, and an input picks the one that is quantized. So a layer
costs a few runs of the model rather than a model of its own, and the error is the real one. The
runs are few, and in a deep model neighbours share them, so the time is linear in depth.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantry.catalog.forms import BINARY_FORMS, FLOAT_FORMS, Form
from quantry.engine.accuracy.judge import Judge
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.emit.emit import emit
from quantry.engine.emit.probe_models import switchable
from quantry.engine.evaluation.application import NoiseMeter
from quantry.engine.evaluation.device_runner import DeviceRunner
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.sharing import families
from quantry.engine.plan.options import Options, restricted
from quantry.engine.plan.plan import Mix, Selection
from quantry.engine.plan.planner import Planner
from quantry.engine.search.costs import LayerTimes, estimate_times
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.sqnr import sqnr_db

# These bound the time that probing takes, and are judgements. The effort is in float32
# multiply-adds over all the runs together: some seconds on one core.
_EFFORT = 3e11
_MOST_SAMPLES = 16
_FEWEST_RUNS, _MOST_RUNS, _MOST_GROUPS = 96, 384, 128
_WHOLE_MODEL_EFFORT = 4e10
_WHOLE_MODEL_SAMPLES = (6, 64)
# With nothing measured, each layer is taken to cost 40 dB by itself, about what int8 does.
_USUAL_NOISE = 1e-4


@dataclass(frozen=True)
class SensitivityProbe:
    """Measures, on calibration samples, how much each layer's noise matters."""

    planner: Planner
    samples: Samples
    judge_on: Callable[[Samples], NoiseMeter | None]
    runner: DeviceRunner
    context: Context
    judged_by: str = ""
    """All of the recipe that the meter depends on."""
    out_of_time: Callable[[], bool] = lambda: False

    @cached_property
    def estimated_times(self) -> dict[Layer, LayerTimes]:
        """Each layer's time in each form, going by its size."""
        return estimate_times(self.planner)

    def measure(
        self,
        options: Options,
        probed: Callable[[Form], bool],
        advance: Callable[[float], None],
    ) -> dict[Layer, float]:
        """The outputs' noise over their signal, for each unit of a layer's predicted noise.

        Each layer is tried in the most accurate of its forms that are `probed`. With no time or no
        way to try them, all layers are taken to matter alike.
        """
        planner = self.planner
        lossy = restricted(options, lambda form: form != "float")
        # Weights that were trained in 16 bits lose nothing in float16, which would show nothing.
        lossy = restricted(restricted(lossy, lambda form: form not in FLOAT_FORMS), probed)
        mix = {
            layer: min(forms, key=lambda form: planner.noise(layer, form))
            for layer, forms in lossy.items()
            if forms[0] not in ("float", *BINARY_FORMS)  # these have no other option to weigh
        }
        noises = self.noises(mix, advance)
        return {one: noises[one] / max(planner.noise(one, mix[one]), 1e-30) for one in mix}

    def noises(self, mix: Mix, advance: Callable[[float], None]) -> dict[Layer, float]:
        """The outputs' noise over their signal, with each layer of the mix quantized alone."""
        samples = self.samples.first(self._affordable_samples(len(mix)))
        facts = [(layer.name, form) for layer, form in mix.items()], list(samples.digests)
        saved = self.planner.saved.given(self.judged_by, *facts)
        found = saved.load("noises")
        if found is None and mix and not self.out_of_time() and (judge := self.judge_on(samples)):
            found = self._noises(mix, judge, samples, advance)
            if not self.out_of_time():
                saved.save("noises", found)
        return dict(zip(mix, found or [_USUAL_NOISE] * len(mix), strict=True))

    def model_sqnr_db(self, mix: Mix) -> float | None:
        """The SQNR of the worst output with the whole mix quantized, if it can be measured."""
        samples, judge = self._whole_model_judge
        if judge is None:
            return None
        with self._opened(mix) as session:
            runs = ordered_map(
                lambda index: judge.noise(index, session.run(samples[index].feed)),
                range(len(samples)),
            )
            return sqnr_db(1.0, float(np.mean(list(runs), axis=0).max(initial=0)))

    def meets_budget(self, mix: Mix) -> bool:
        """Whether the whole mix is within the job's budget on calibration samples."""
        samples, judge = self._whole_model_judge
        if not isinstance(judge, Judge):
            return False
        with self._opened(mix) as session:
            return judge.assess(session, fresh=samples.row_count).passed

    @contextmanager
    def _opened(self, mix: Mix) -> Iterator[DeviceSession]:
        model = emit(self.planner.prepared, self.planner.plan(Selection(mix))).model
        with self.context.saved(model) as path:
            yield self.runner.open(path)

    @cached_property
    def _whole_model_judge(self) -> tuple[Samples, NoiseMeter | None]:
        count = np.clip(_WHOLE_MODEL_EFFORT / self._run_effort, *_WHOLE_MODEL_SAMPLES)
        samples = self.samples.first(int(count))
        return samples, self.judge_on(samples)

    @cached_property
    def _run_effort(self) -> float:
        times = self.estimated_times.values()
        return max(sum(one.forms["float"] + one.enter + one.around for one in times), 1)

    def _affordable_samples(self, layers: int) -> int:
        layers = min(max(layers, 1), _MOST_GROUPS)
        affordable = max(_EFFORT / (layers * self._run_effort), -(-_FEWEST_RUNS // layers))
        return int(np.clip(affordable, 1, min(_MOST_SAMPLES, _MOST_RUNS // layers)))

    def _noises(
        self, mix: Mix, judge: NoiseMeter, samples: Samples, advance: Callable[[float], None]
    ) -> list[float]:
        plan = self.planner.plan(Selection(mix), lambda share: advance(share / 3))
        count = min(len(mix), _MOST_GROUPS)
        groups = np.arange(len(mix)) * count // len(mix)
        model, switch = switchable(self.planner.rescaled.model, plan, groups.tolist())
        session = self.context.open(model)

        def noise(run: tuple[int, int]) -> Array:
            group, index = run
            feed = samples[index].feed | {switch: np.array(group, np.int64)}
            return judge.noise(index, session.run(feed))

        # Sample by sample, so that a probe that is cut short has seen as many layers as it could.
        runs = [(group, index) for index in range(len(samples)) for group in range(-1, count)]
        totals, made = np.zeros(count + 1), np.zeros(count + 1)
        for done, parts in enumerate(ordered_map(noise, runs)):
            totals[runs[done][0]] += parts.sum()
            made[runs[done][0]] += 1
            advance((1 + 2 * (done + 1) / len(runs)) / 3)
            if self.out_of_time():
                break
        # The last is with no layer quantized: a float16 model differs from itself in float32.
        means = totals / np.maximum(made, 1)
        own = (np.maximum(means[:-1] - means[-1], 0) / np.bincount(groups))[groups]
        # A layer that these samples never reached is like one with its weights, or else ordinary.
        places = {layer: place for place, layer in enumerate(mix)}
        for family in ([places[layer] for layer in one] for one in families(mix)):
            own[family] = np.where(own[family] == 0, own[family].max(), own[family])
        own[own == 0] = np.median(own[own > 0]) if own.any() else 1e-12
        return list(map(float, own))
