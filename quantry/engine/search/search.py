"""`auto`: the best mix for the goal that meets the budget, found with a few real evaluations.

It is a mixed-precision search. Predictions order the mixes by cost, and a bisection on real
candidates finds the cheapest that passes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from quantry.catalog.devices import BITSERIAL, CPU
from quantry.catalog.forms import (
    BINARY_FORMS,
    BLOCK_FORMS,
    FLOAT_ONCE_LOADED,
    FORMS,
    INTEGER_FORMS,
    Form,
)
from quantry.catalog.schemes import SCHEMES
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.joint import JointPlanner
from quantry.engine.plan.options import Options, restricted
from quantry.engine.plan.plan import Selection
from quantry.engine.search.costs import LayerTimes, measure_times
from quantry.engine.search.sensitivity import SensitivityProbe
from quantry.engine.search.tradeoffs import Prediction, Tradeoffs
from quantry.engine.search.trials import Trial, TrialBench, choose
from quantry.schemas.recipe import Goal

# All of these are judgements. benchmarks/budgets.py shows what they give on real models.
_MOST_EVALUATIONS = 5
# Costs this close cannot be told apart, so the more accurate mix is taken.
_SAME_COST = 0.02
# A mix is worth having if it leaves at most this share of the time, or of the bytes.
_TIME_GAIN, _BYTES_GAIN = 0.93, 0.9
# Below this, the same size at float speed is tried too, as it is more accurate.
_CLEAR_SPEEDUP = 1.25
# A candidate under this speed-up is slower than float by more than a timing's error.
_SLOWEST = 0.985
# For latency, a form under 8 bits has to take at most this share of the best wider form's time.
_CLEARLY_QUICKER = 0.9
# The first trial aims this far inside the budget.
_USUAL_MARGIN_DB = 1.0
# The devices whose layers ONNX Runtime can time here.
_PROFILED = (CPU.name, BITSERIAL.name)
_BLAMED = 5

_REASON = "The search found this the best use of the budget."


@dataclass(frozen=True)
class SearchOutcome:
    """What the search tried, and what it chose."""

    trials: list[Trial]
    chosen: Trial
    blame: list[Layer]
    """The chosen mix's layers that add the most noise."""
    timed_out: bool

    def selections(self, planner: JointPlanner) -> list[Selection]:
        """The chosen mix, for each part's planner."""
        mixes = planner.by_part(self.chosen.prediction.mix)
        return [Selection(mix, dict.fromkeys(mix, _REASON)) for mix in mixes]


class AutoSearch:
    """One search, over all the parts of a model. It has a probe for each part."""

    def __init__(self, probes: Sequence[SensitivityProbe], bench: TrialBench) -> None:
        application, recipe = bench.application, bench.application.recipe
        self._probes, self._bench, self._planner = probes, bench, bench.planner
        self._budget, self._context = application.budget, application.context
        self._goal: Goal = "size" if recipe.max_size else recipe.goal
        self._by_latency = self._goal == "latency" and bench.timed
        self._trials: list[Trial] = []
        self._timed_out = False
        self._most_noise_db = math.inf

    def run(self) -> SearchOutcome:
        """Try candidates until the best is known, or the time is up."""
        tradeoffs = self._tradeoffs()
        self._advance()
        options = {layer: self._worth_trying(layer, tradeoffs) for layer in self._planner.options}
        chosen, earlier = self._best(tradeoffs, options), list[Trial]()
        if extra_db := self._bench.application.recipe.extra_accuracy_db:
            self._most_noise_db = chosen.prediction.noise_db - extra_db
            earlier, self._trials = self._trials, []
            chosen = self._best(tradeoffs, options)
        mix = chosen.prediction.mix
        blame = sorted(mix, key=lambda layer: -tradeoffs.noise(layer, mix[layer]))[:_BLAMED]
        blame = [layer for layer in blame if mix[layer] != "float"]
        return SearchOutcome(earlier + self._trials, chosen, blame, self._timed_out)

    def _best(self, tradeoffs: Tradeoffs, options: Options) -> Trial:
        if ceiling := self._bench.application.recipe.max_size:
            return self._most_accurate_under(ceiling, tradeoffs, options)
        self._explore(tradeoffs, options)
        if self._by_latency:
            self._explore_for_speed(tradeoffs, options)
        return choose(self._trials, self._by_latency)

    def _most_accurate_under(self, ceiling: int, tradeoffs: Tradeoffs, options: Options) -> Trial:
        """If no mix fits, this is the smallest."""
        mixes = _gaining(tradeoffs.frontier(options))
        sizes = [tradeoffs.stored_bytes(one.mix) for one in mixes]

        def fitting(besides: float) -> int:
            return max((i for i, size in enumerate(sizes) if size + besides <= ceiling), default=0)

        # The file also holds the graph and other constants, which a quick sketch shows.
        index = fitting(0)
        index = fitting(self._bench.sketched_bytes(mixes[index].mix) - sizes[index])
        while (trial := self._try(mixes[index])).bytes > ceiling and index:
            index = min(index - 1, fitting(trial.bytes - sizes[index]))
        return trial

    def _tradeoffs(self) -> Tradeoffs:
        context, application = self._context, self._bench.application
        can_time = self._bench.runners[0].row.name in _PROFILED and context.clock.times_kernels
        timing = self._by_latency and can_time and not self._out_of_time()
        times, sensitivities = dict[Layer, LayerTimes](), dict[Layer, float]()
        for index, probe in enumerate(self._probes):
            with context.within_part(index, len(self._probes), 0.5, 0.7):
                threads = application.parts[index].baseline.threads
                if timing:
                    advance = context.stage("time layers", 0.5, 0.55)
                    planner, hurried = probe.planner, self._out_of_time
                    times |= measure_times(planner, threads, context.scratch, advance, hurried)
                else:
                    times |= probe.estimated_times
                probed = INTEGER_FORMS if self._goal == "latency" else ("w4", "static")
                advance = context.stage("weigh layers", 0.55, 0.7)
                sensitivities |= probe.measure(probe.planner.options, probed.__contains__, advance)
        return Tradeoffs(self._planner, sensitivities, times, self._goal)

    def _worth_trying(self, layer: Layer, tradeoffs: Tradeoffs) -> Sequence[Form]:
        """Under 8 bits only where samples vouch for the layer and, for latency, where it pays."""
        forms, times = self._planner.options[layer], tradeoffs.times[layer]
        wide = [form for form in forms if FORMS[form].weights.bits >= 8]
        if not wide or (layer.input and layer not in self._planner.owners[layer].statistics):
            return wide or forms
        if self._goal == "size":
            return forms
        to_beat = min(times.forms[form] for form in wide) * _CLEARLY_QUICKER - times.resolution
        quicker = [f for f in forms if times.forms[f] < to_beat and not FORMS[f].widened_to]
        return [form for form in forms if form in wide or form in quicker]

    def _explore_for_speed(self, tradeoffs: Tradeoffs, options: Options) -> None:
        # Layers timed alone can mislead about a mix, so plain integers get their chance too.
        self._explore(tradeoffs, restricted(options, INTEGER_FORMS.__contains__), most=1)
        if not any(one.passes and one.speedups[0] >= _CLEAR_SPEEDUP for one in self._trials):
            self._explore(tradeoffs, restricted(options, _multiplies_floats))
        self._settle_speeds()
        # Only now, as the second timing can take back a gain that the first one showed.
        if not any(one.passes and one.is_gain for one in self._trials):
            self._explore(tradeoffs, restricted(options, FLOAT_ONCE_LOADED.__contains__))
            self._settle_speeds()

    def _explore(
        self, tradeoffs: Tradeoffs, options: Options, most: int = _MOST_EVALUATIONS
    ) -> None:
        """Narrow down the cheapest mix that passes. Each trial corrects the predictions near it."""
        mixes = _gaining(tradeoffs.frontier(options))
        quiet = [one for one in mixes if one.noise_db <= self._most_noise_db]
        if not quiet and self._trials:
            return
        mixes = quiet or mixes[-1:]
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
        return -(self._budget.sqnr_db or SCHEMES["auto"].default_sqnr_db) - _USUAL_MARGIN_DB

    def _try(self, prediction: Prediction) -> Trial:
        prediction = replace(prediction, mix=self._planner.unified(prediction.mix))
        for earlier in self._trials:
            if earlier.prediction.mix == prediction.mix:
                return earlier
        trial = self._bench.run(prediction)
        trial.is_gain = self._is_gain(trial)
        self._trials.append(trial)
        self._advance()
        return trial

    def _advance(self) -> None:
        """How many trials there will be is not known, so each does a share of what is left."""
        self._context.progress("search", 0.9 - 0.2 * 0.7 ** len(self._trials))

    def _settle_speeds(self) -> None:
        """The fastest few that pass run again, side by side, as speed decides between them."""
        passing = [one for one in self._trials if one.passes and one.is_gain]
        if len(passing) > 1 and not self._out_of_time():
            fastest = sorted(passing, key=lambda one: -one.speedups[1])[:3]
            bench, files = self._bench, [one.files for one in fastest]
            rerun = bench.application.benchmark(bench.runners, files, seconds=2.0)
            for trial, latency in zip(fastest, rerun, strict=False):
                trial.latency = latency
                trial.is_gain = self._is_gain(trial)

    def _is_gain(self, trial: Trial) -> bool:
        smaller = trial.bytes < self._bench.application.float_bytes
        if trial.latency is None:
            return smaller
        speedup = trial.speedups[1]
        forms = set(trial.prediction.mix.values())
        # The search does not choose one-bit layers, so it cannot make them any faster.
        at_float_speed = forms.issubset((*FLOAT_ONCE_LOADED, *BINARY_FORMS))
        slower = self._by_latency and speedup < _SLOWEST and not at_float_speed
        return forms != {"float"} and smaller and not slower

    def _out_of_time(self) -> bool:
        self._timed_out |= self._bench.application.out_of_time()
        return self._timed_out


def _gaining(every: Sequence[Prediction]) -> Sequence[Prediction]:
    return [one for one in every if one.time <= _TIME_GAIN or one.bytes <= _BYTES_GAIN] or every[:1]


def _as_cheap(one: Prediction, other: Prediction) -> bool:
    return one.cost <= other.cost * (1 + _SAME_COST) and one.bytes <= other.bytes * (1 + _SAME_COST)


def _multiplies_floats(form: Form) -> bool:
    return form not in INTEGER_FORMS and form not in BLOCK_FORMS
