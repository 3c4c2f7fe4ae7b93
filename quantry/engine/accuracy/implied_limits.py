"""The limits that follow from a budget, so that no output and no sample goes unjudged.

A budget can set each of them itself, and its own figure then holds.
"""

from math import floor, log10, pi, sqrt

from scipy.special import ndtri

from quantry.catalog.metrics import MEDIAN_MARGIN_DB, METRICS, P5_MARGIN_DB
from quantry.catalog.schemes import SCHEMES
from quantry.engine.accuracy.channels import NARROW
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.surveys import OutputSurvey, PowerSurvey
from quantry.engine.accuracy.tallies import Tally

COLLAPSE_DB = min(float(scheme.default_sqnr_db) for scheme in SCHEMES.values())
"""The SQNR that a numeric output must keep if the budget says nothing about it."""

# How far the worst 1% may lie under the budget, and how far at least where that leaves it ruined.
# With one normal value a sample, chance alone puts it 10 dB under the total.
_P1_MARGIN_DB, _LEAST_P1_MARGIN_DB = 20.0, 12.0
RUINED_DB = 3.0
"""With less than this, about half of what is left is noise."""

# These are judgements. A sound model may well change two close calls, but hardly three in four.
FEWEST_MINORITY, _MINORITY_KEPT = 4, 0.5
_MOST_CHANGES = 0.75  # keeps values drawn at random from passing under a low budget
_MANY_CLASSES = 100
_LIST_CLASSES = 1000  # a list's entries compete with many others, whatever its values are
_HIGHEST_DB = 120.0  # stands in for a cosine of 1, which rounding could not tell from it


def wanted_db(spec: OutputSpec) -> float:
    """The SQNR that the budget asks of the output, by `sqnr_db` or by `cosine`."""
    asked = [db for db in (spec.budget.get("sqnr_db"), _cosine_db(spec)) if db is not None]
    return max(asked, default=COLLAPSE_DB)


def forgives_gain(spec: OutputSpec) -> bool:
    """Whether the implied limits come from `cosine`, which does not mind a change of scale."""
    return _cosine_db(spec) is not None and "sqnr_db" not in spec.budget


def limits_decisions(spec: OutputSpec) -> bool:
    """Whether the budget limits what the output decides."""
    rows = map(METRICS.__getitem__, spec.limits)
    return any(row.family == "decisions" and not row.guards_against for row in rows)


def _offset_allowance_db(spec: OutputSpec, powers: PowerSurvey) -> float:
    """How far the centred SQNR may lie under the budget. These are judgements.

    One value is only read against other samples, so its offset says nothing, but the means of many
    channels are part of what a user reads. Among very many classes nearly every score is far from
    deciding anything: a ResNet-18 that keeps 99% of its answers has 35 dB, and 21 dB when centred.
    """
    if spec.class_axis is not None and powers.channels and powers.channels.count >= _MANY_CLASSES:
        return 10.0
    values = powers.counts[:, 0].max()
    return 1.0 if values <= 1 else 3.0 if values <= NARROW else 6.0


def implied_limits(spec: OutputSpec, survey: OutputSurvey, covered: bool) -> dict[str, float]:
    """The limits that the output must meet beside `spec.limits`.

    `covered` says that a limit on decisions is enough to tell a sound output from a ruined one.
    """
    found: dict[str, float] = {}
    tally, wanted = survey.tally, wanted_db(spec)
    stated = spec.limits.keys() & {"sqnr_db", "cosine"}
    if survey.powers and (stated or not covered) and wanted > 0:
        found = {} if stated else {"sqnr_db": wanted}
        # A constant answer has a centred SQNR of 0, which no positive budget may allow.
        allowance = _offset_allowance_db(spec, survey.powers)
        found["centred_sqnr_db"] = max(wanted - allowance, wanted / 2)
        found["median_sample_sqnr_db"] = wanted - MEDIAN_MARGIN_DB
        found["p5_sample_sqnr_db"] = wanted - P5_MARGIN_DB
        unruined = min(RUINED_DB, wanted - _LEAST_P1_MARGIN_DB)
        found["p1_sample_sqnr_db"] = max(wanted - _P1_MARGIN_DB, unruined)
        found = {key: round(limit, 2) for key, limit in found.items()}
    elif not spec.numeric and not covered and wanted > 0:
        found["list_overlap" if spec.is_list else "agreement"] = _least_agreement(spec, tally)
    if spec.labels_in_doubt:
        found["agreement"] = round(1 - max(spec.limits["accuracy_drop"], 0), 6)
    kept = found.get("agreement", asked_agreement(spec))
    if kept and kept > _MINORITY_KEPT and tally.minority >= FEWEST_MINORITY and not spec.is_list:
        found["minority_agreement"] = round(min(_MINORITY_KEPT, 2 * kept - 1), 4)
    return {key: limit for key, limit in found.items() if key not in spec.limits}


def asked_agreement(spec: OutputSpec) -> float | None:
    """About the share of decisions that the budget asks to keep, if it limits that."""
    if "agreement" in spec.limits or "accuracy_drop" not in spec.limits:
        return spec.limits.get("agreement")
    return 1 - spec.limits["accuracy_drop"]


def _cosine_db(spec: OutputSpec) -> float | None:
    """Noise that is unrelated to the signal leaves this cosine at this SQNR."""
    cosine = spec.budget.get("cosine")
    if cosine is None:
        return None
    return -10 * log10(max(1 - max(cosine, 0) ** 2, 10 ** (-_HIGHEST_DB / 10)))


def _least_agreement(spec: OutputSpec, tally: Tally) -> float:
    """Allows the changes that scores 3 dB under the budget would make, and room for chance.

    Noise of relative amplitude a changes the largest of k normal scores with a chance of
    a·E[max]/√π. E[max] comes from Blom's approximation.
    """
    if spec.origin == "fixed" or not tally.total:
        return 1.0
    amplitude = 10 ** (-(wanted_db(spec) - 3) / 20)
    classes = _LIST_CLASSES if spec.is_list else tally.effective_classes
    rate = amplitude * float(ndtri((classes - 0.375) / (classes + 0.25))) / sqrt(pi)
    if spec.origin == "amount":  # its mean absolute error is the share that rounds otherwise
        rate = max(rate, amplitude * tally.deviation * sqrt(2 / pi))
    changes = max(rate, amplitude**2 / 20) * tally.total
    allowed = (changes + 2 * sqrt(changes) + 1) / tally.total
    return floor(1e4 * (1 - min(allowed, _MOST_CHANGES))) / 1e4
