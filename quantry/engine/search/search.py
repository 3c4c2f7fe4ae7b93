"""`auto`: the best mix for the goal that meets the budget, found with a few real evaluations."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from quantry.catalog.forms import BLOCK_FORMS, FLOAT_ONCE_LOADED, INTEGER_FORMS, Form
from quantry.engine.accuracy.judge import Judge
from quantry.engine.emit.emit import emit
from quantry.engine.evaluation.device_runner import DeviceRunner
from quantry.engine.graph.layers import Layer
from quantry.engine.model_io.save import save_model
from quantry.engine.plan.options import Options
from quantry.engine.search.costs import measure_times
from quantry.engine.search.survey import Survey
from quantry.engine.search.tradeoffs import Prediction, Tradeoffs, restricted
from quantry.engine.search.trials import Trial, choose

_MOST_EVALUATIONS = 5
# Costs this close cannot be told apart, so the more accurate mix is taken.
_SAME_COST = 0.02
# A mix is worth having if it leaves at most this share of the time, or of the bytes.
_TIME_GAIN, _BYTES_GAIN = 0.93, 0.9
# Below this, the same size at float speed is tried too, as it is more accurate.
_CLEAR_SPEEDUP = 1.25
_SLOWEST = 0.985
_BLAMED = 5
_NARROW: tuple[Form, ...] = ("w4", "w2")
_CLEARLY_QUICKER = 0.9
_USUAL_MARGIN_DB = 1.0


@dataclass(frozen=True)
class Outcome:
    trials: list[Trial]
    chosen: Trial
    blame: list[Layer]
    timed_out: bool


class Search:
    def __init__(
        self, survey: Survey, bed: DeviceRunner, judge: Judge, gains_already: bool
    ) -> None:
        """`gains_already` says that some layers are packed, so the rest may all stay in float."""
        self._survey, self._bed, self._judge = survey, bed, judge
        self._gains_already = gains_already
        self._planner, self._intake = survey.planner, survey.intake
        self._context, self._recipe = survey.intake.context, survey.intake.recipe
        self._by_latency = self._recipe.goal == "latency" and not bed.simulated
        self._trials: list[Trial] = []
        self._timed_out = False

    def run(self) -> Outcome:
        tradeoffs = self._tradeoffs()
        self._advance()
        options = {layer: self._worth_trying(layer, tradeoffs) for layer in self._planner.options}
        self._explore(tradeoffs, options)
        if self._by_latency:
            self._explore_for_speed(tradeoffs, options)
        chosen = choose(self._trials, self._by_latency)
        mix = chosen.prediction.mix
        blame = sorted(mix, key=lambda layer: -tradeoffs.noise(layer, mix[layer]))[:_BLAMED]
        blame = [layer for layer in blame if mix[layer] != "float"]
        return Outcome(self._trials, chosen, blame, self._timed_out)

    def _tradeoffs(self) -> Tradeoffs:
        survey, goal = self._survey, self._recipe.goal
        times = survey.estimated_times
        if self._by_latency and self._planner.target.device == "cpu" and not self._out_of_time():
            advance = self._context.stage("time layers", 0.5, 0.55)
            threads, scratch = self._recipe.benchmark.threads, self._context.scratch
            times = measure_times(self._planner, threads, scratch, advance)
        probed: Sequence[Form] = INTEGER_FORMS if goal == "latency" else ("w4", "static")
        advance = self._context.stage("weigh layers", 0.55, 0.7)
        sensitivities = survey.sensitivities(
            self._planner.options, probed.__contains__, advance, hurried=self._out_of_time()
        )
        return Tradeoffs(self._planner, sensitivities, times, goal)

    def _worth_trying(self, layer: Layer, tradeoffs: Tradeoffs) -> Sequence[Form]:
        """Under 8 bits only where samples vouch for the layer and, for latency, where it pays."""
        forms, times = self._planner.options[layer], tradeoffs.times[layer]
        wide = [form for form in forms if form not in _NARROW]
        if not wide or (layer.input and layer not in self._planner.moments):
            return wide or forms
        if self._recipe.goal == "size":
            return forms
        to_beat = min(times.forms[form] for form in wide) * _CLEARLY_QUICKER - times.resolution
        return [form for form in forms if form in wide or times.forms[form] < to_beat]

    def _explore_for_speed(self, tradeoffs: Tradeoffs, options: Options) -> None:
        # Layers timed alone can mislead about a mix, so plain integers get their chance too.
        self._explore(tradeoffs, restricted(options, INTEGER_FORMS.__contains__), most=1)
        if not any(one.passes and one.speedups[0] >= _CLEAR_SPEEDUP for one in self._trials):
            self._explore(tradeoffs, restricted(options, _multiplies_floats))
        self._settle_speeds()
        # Only now, as the second timing can take back a gain that the first one showed.
        if not any(one.passes and one.gains for one in self._trials):
            self._explore(tradeoffs, restricted(options, FLOAT_ONCE_LOADED.__contains__))
            self._settle_speeds()

    def _explore(
        self, tradeoffs: Tradeoffs, options: Options, most: int = _MOST_EVALUATIONS
    ) -> None:
        """Narrow down the cheapest mix that passes. Each trial corrects the predictions near it."""
        every = tradeoffs.frontier(options)
        mixes = [one for one in every if one.time <= _TIME_GAIN or one.bytes <= _BYTES_GAIN]
        mixes = every if self._gains_already else mixes or every[:1]
        failing, passing = -1, len(mixes)
        allowed_db = self._first_guess()
        for _ in range(most):
            between = range(failing + 1, passing)
            if not between or (self._trials and self._out_of_time()):
                return
            index = next((i for i in between if mixes[i].noise_db <= allowed_db), between[-1])
            index = max(i for i in range(index, len(mixes)) if _as_cheap(mixes[i], mixes[index]))
            if index >= passing:
                return
            trial = self._try(mixes[index])
            failing, passing = (failing, index) if trial.passes else (index, passing)
            # Until something has passed, each miss aims lower, so that the next is likelier to.
            caution = 0.15 + (0.2 * len(self._trials) if passing == len(mixes) else 0)
            allowed_db = mixes[index].noise_db + trial.room_db - caution

    def _first_guess(self) -> float:
        if self._trials:
            last = min(self._trials, key=lambda one: abs(one.room_db))
            return last.prediction.noise_db + last.room_db
        return -(self._intake.budget.sqnr_db or 25.0) - _USUAL_MARGIN_DB

    def _try(self, prediction: Prediction) -> Trial:
        prediction = replace(prediction, mix=self._planner.unified(prediction.mix))
        for earlier in self._trials:
            if earlier.prediction.mix == prediction.mix:
                return earlier
        intake = self._intake
        path = Path(mkdtemp(dir=self._context.scratch), "candidate.onnx")
        model = emit(self._planner.model, self._planner.plan(prediction.mix)).model
        size = save_model(model, path, intake.upload.external)
        session = self._bed.open(path)
        assessment = self._judge.assess(session, fresh=len(intake.splits.verdict))
        trial = Trial(prediction, path, size, assessment)
        if not self._bed.simulated:
            trial.latency = next(iter(self._bed.race([path], 0.6, session)), None)
        trial.gains = self._gains(trial)
        self._trials.append(trial)
        self._advance()
        return trial

    def _advance(self) -> None:
        """How many trials there will be is not known, so each does a share of what is left."""
        self._context.progress("search", 0.9 - 0.2 * 0.7 ** len(self._trials))

    def _settle_speeds(self) -> None:
        """The fastest few that pass run again, side by side, as speed decides between them."""
        passing = [one for one in self._trials if one.passes and one.gains]
        if len(passing) > 1 and not self._out_of_time():
            fastest = sorted(passing, key=lambda one: -one.speedups[1])[:3]
            rerun = self._bed.race([one.path for one in fastest], seconds=2.0)
            for trial, latency in zip(fastest, rerun, strict=False):
                trial.latency = latency
                trial.gains = self._gains(trial)

    def _gains(self, trial: Trial) -> bool:
        smaller = trial.bytes < self._intake.upload.bytes
        if trial.latency is None:
            return smaller
        low, speedup, _ = trial.speedups
        at_float_speed = set(trial.prediction.mix.values()).issubset(FLOAT_ONCE_LOADED)
        slower = self._by_latency and speedup < _SLOWEST and not at_float_speed
        quantized = any(form != "float" for form in trial.prediction.mix.values())
        return (quantized or self._gains_already) and not slower and (smaller or low > 1)

    def _out_of_time(self) -> bool:
        limit = self._recipe.time_limit
        self._timed_out |= limit is not None and time.monotonic() - self._intake.started > limit
        return self._timed_out


def _as_cheap(one: Prediction, other: Prediction) -> bool:
    return one.cost <= other.cost * (1 + _SAME_COST) and one.bytes <= other.bytes * (1 + _SAME_COST)


def _multiplies_floats(form: Form) -> bool:
    return form not in INTEGER_FORMS and form not in BLOCK_FORMS
