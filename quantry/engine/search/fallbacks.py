"""Under `int8`, a layer whose integers would ruin the model falls back to a safer form.

Nothing about a layer itself shows this. A Fourier transform rounds as well as any other
convolution, and it is the logarithm after it that magnifies the error. So the whole model is
measured on calibration samples, and only a model that does badly is studied layer by layer.
"""

import math
from collections.abc import Callable, Sequence

from quantry.catalog.forms import FORMS, Form
from quantry.catalog.schemes import SCHEMES
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.options import possible_forms
from quantry.engine.plan.plan import Mix, Selection
from quantry.engine.plan.planner import Planner
from quantry.engine.search.sensitivity import SensitivityProbe
from quantry.engine.search.tradeoffs import Prediction, Tradeoffs
from quantry.schemas.outputs import Budget

# These are judgements, in dB of SQNR. The least accurate of the models in docs/benchmarks.md has
# 25 dB, and keeps its speed. Under `_RUINED_DB`, speed is given up until `_AIM_DB` is reached,
# which leaves room for fresh samples and for the error that a stream's state carries on.
_RUINED_DB = 22.0
_AIM_DB = 35.0
# Between the two, only a layer that is this bad all by itself falls back.
_RUINOUS_DB = 28.0
# A smaller gain shows that the layers are not to blame, as in a model that is unstable in float.
_LEAST_GAIN_DB = 3.0
_MOST_TRIES = 4
# Accuracy beyond the aim is worth some time, but hardly any bytes.
_MOST_GROWTH = 1.05


def with_fallbacks(probe: SensitivityProbe, selection: Selection, budget: Budget) -> Selection:
    """The selection, with safer forms for the layers that would ruin the model, if any would."""
    planner, mix = probe.planner, selection.mix
    safer = {layer: forms for layer in mix if (forms := _safer_forms(planner, layer, mix[layer]))}
    if not safer or (level := probe.model_sqnr_db(mix)) is None or level >= _RUINOUS_DB:
        return selection
    # A detector's boxes may come in another order, which ruins the SQNR and harms no decision.
    if budget.sqnr_db is None and budget.cosine is None and probe.meets_budget(mix):
        return selection
    advance = probe.context.stage("find ruinous layers", 0.86, 0.9)
    alone = probe.noises({layer: mix[layer] for layer in safer}, lambda share: advance(share / 2))
    if level >= _RUINED_DB:
        safer = {one: forms for one, forms in safer.items() if _db(alone[one]) < _RUINOUS_DB}
        if not safer:
            return selection
    first = {layer: forms[0] for layer, forms in safer.items()}
    stored = probe.noises(first, lambda share: advance((1 + share) / 2))
    measured = {(layer, mix[layer]): noise for layer, noise in alone.items()}
    measured |= {(layer, first[layer]): noise for layer, noise in stored.items()}
    tradeoffs = Tradeoffs(planner, {}, probe.estimated_times, "latency", measured)
    options = {layer: [form, *safer.get(layer, ())] for layer, form in mix.items()}

    aim = _AIM_DB if level < _RUINED_DB else level + _LEAST_GAIN_DB
    mended, reached = _mend(tradeoffs.frontier(options), aim, planner, probe.model_sqnr_db)
    if reached < level + _LEAST_GAIN_DB:
        return selection
    reasons = {
        layer: f"In form {mix[layer]}, this layer alone leaves the model {_db(alone[layer]):.0f} "
        f"dB, and all layers together {level:.0f} dB."
        for layer in alone
        if mended[layer] != mix[layer]
    }
    return Selection(mended, {**selection.reasons, **reasons})


def _mend(
    frontier: Sequence[Prediction],
    aim_db: float,
    planner: Planner,
    sqnr_db_of: Callable[[Mix], float | None],
) -> tuple[Mix, float]:
    """The best mix that is measured to reach the aim, or else the nearest, with its SQNR."""
    tried: list[tuple[Mix, float]] = []
    allowed_db = -aim_db
    for left in reversed(range(_MOST_TRIES)):
        enough = [one for one in frontier if one.noise_db <= allowed_db and left] or frontier[-1:]
        small = [one for one in enough if one.bytes <= _MOST_GROWTH * enough[0].bytes]
        chosen = min(small, key=lambda one: one.balance)
        mix = planner.unified(chosen.mix)
        tried.append((mix, sqnr_db_of(mix) or 0.0))
        if tried[-1][1] >= aim_db or chosen is frontier[-1]:
            break
        # The operators between the layers add noise too, which no probe of a layer shows.
        allowed_db = chosen.noise_db - (aim_db - tried[-1][1]) - 1
    best = max(level for _, level in tried)
    return next(one for one in tried if one[1] >= min(aim_db, best - 1))


def _safer_forms(planner: Planner, layer: Layer, form: Form) -> list[Form]:
    """The forms that the layer may fall back to. A layer whose form a rule gives has none."""
    constraints = planner.constraints
    choice = constraints.choices[layer.name]
    if choice.form or choice.scheme == "float" or layer.name in constraints.binarisation.reasons:
        return []
    possible = possible_forms(layer, constraints, planner.prepared.opset_imports[""])
    for ladder in SCHEMES[choice.scheme].safer_forms:
        if open_forms := [one for one in ladder if one in possible]:
            return [one for one in open_forms if FORMS[one].is_finer_than(FORMS[form])]
    return []


def _db(noise: float) -> float:
    return -10 * math.log10(noise + 1e-30)
