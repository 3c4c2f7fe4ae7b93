"""The metrics by which an output is compared with the float model's.

A row says what a metric is. The keys of a budget, the figures of a report and `/v1/capabilities`
derive from the rows. How a metric is computed is the business of the row's family, which has one
module in `quantry.engine.accuracy.families`, or else of the task that measures it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

MetricFamilyName = Literal["power", "decisions", "task"]
Unit = Literal["dB", "%", "pt", ""]
"""Figures in `%` and `pt` (percentage points) are stored as shares, so 0.01 is shown as 1."""


@dataclass(frozen=True)
class MetricRow:
    """One figure that says how near an output is to the float model's."""

    name: str
    label: str
    description: str
    family: MetricFamilyName
    bound: Literal["floor", "ceiling"]
    """A limit is a floor where more is better, and a ceiling where less is."""
    needs: str
    """What an output must have for the metric to apply, as words that follow "It needs"."""
    unit: Unit = ""
    decimals: int | None = None
    """How many decimals are shown, in the unit. None means three significant digits."""
    perfect: float | None = None
    """The value for identical outputs. A figure in dB has none, as it grows without end."""
    in_budget: bool = True
    """Whether a budget can set a limit on it. The other metrics are only reported."""
    least: float | None = None
    """The lowest limit that a budget may set, if there is one."""
    most: float | None = None
    """The highest limit that a budget may set, if there is one."""
    counts_answers: bool = False
    """Whether it is a share of decisions, which moves in steps of one decision."""
    baseline_tolerance: float | None = None
    """By how much it may be worse than in a baseline report. With None it is not compared."""
    relative_tolerance: bool = False
    """Whether that tolerance is a share of the baseline's figure."""
    guards_against: str = ""
    """For a metric whose limit other limits imply, this says what a miss means."""

    def meets(self, value: float, limit: float) -> bool:
        """Whether the value is on the good side of the limit, or on it."""
        # 99 of 100 must meet 0.99, whichever way the division rounds.
        return value >= limit - 1e-12 if self.bound == "floor" else value <= limit + 1e-12


_FLOATS = "floating-point values"
_DECISIONS = "a class axis, a threshold, boxes or values other than floats"


def _sqnr_guard(name: str, label: str, description: str, guards_against: str) -> MetricRow:
    return MetricRow(
        name, label, description, "power", "floor", _FLOATS, "dB", 1, guards_against=guards_against
    )


def _share_guard(
    name: str, label: str, description: str, needs: str, guards_against: str
) -> MetricRow:
    row = MetricRow(name, label, description, "decisions", "floor", needs, "%", 1, perfect=1)
    return replace(row, least=0, most=1, counts_answers=True, guards_against=guards_against)


_ROWS = (
    MetricRow(
        "sqnr_db",
        "SQNR",
        "The signal-to-quantization-noise ratio is the power of the float output over the power "
        "of the error, in decibels. 6 dB more is half the error.",
        "power",
        "floor",
        _FLOATS,
        unit="dB",
        decimals=1,
        baseline_tolerance=1,
    ),
    MetricRow(
        "cosine",
        "Cosine",
        "The cosine similarity of the two outputs takes all samples as one vector.",
        "power",
        "floor",
        _FLOATS,
        decimals=5,
        perfect=1,
        least=-1,
        most=1,
    ),
    MetricRow(
        "max_error",
        "Max error",
        "This is the largest absolute difference between the two outputs.",
        "power",
        "ceiling",
        _FLOATS,
        perfect=0,
        in_budget=False,
    ),
    MetricRow(
        "worst_channel_sqnr_db",
        "Worst channel",
        "This is the lowest SQNR of one channel, leaving out those that are all but silent.",
        "power",
        "floor",
        _FLOATS,
        unit="dB",
        decimals=1,
        in_budget=False,
    ),
    MetricRow(
        "agreement",
        "Agreement",
        "Agreement is the share of decisions, such as top classes or detections, that are the "
        "same in both models.",
        "decisions",
        "floor",
        _DECISIONS,
        unit="%",
        decimals=1,
        perfect=1,
        least=0,
        most=1,
        counts_answers=True,
        baseline_tolerance=0.01,
    ),
    MetricRow(
        "accuracy_drop",
        "Accuracy drop",
        "The accuracy drop is the float model's accuracy on the labels less the quantized model's.",
        "decisions",
        "ceiling",
        "decisions other than boxes, and an array `labels` in the data with a label for each",
        unit="pt",
        decimals=1,
        perfect=0,
        least=-1,
        most=1,
        counts_answers=True,
        baseline_tolerance=0.01,
    ),
    MetricRow(
        "kl",
        "KL divergence",
        "This is the mean Kullback-Leibler divergence of the quantized model's class "
        "probabilities from the float model's, in nats.",
        "decisions",
        "ceiling",
        "a class axis or a threshold",
        perfect=0,
        least=0,
        baseline_tolerance=0.25,
        relative_tolerance=True,
    ),
    _sqnr_guard(
        "centred_sqnr_db",
        "Centred SQNR",
        "The centred SQNR counts as signal only what differs from sample to sample, and not an "
        "offset that they share. A constant answer gets about 0 dB.",
        "most of its signal is an offset that all samples share",
    ),
    _sqnr_guard(
        "median_sample_sqnr_db",
        "Median sample",
        "This is the median of the SQNRs that the samples have one by one.",
        "most samples are far worse than the total shows",
    ),
    _sqnr_guard(
        "p5_sample_sqnr_db",
        "Worst 5%",
        "One sample in 20 has this SQNR or a lower one.",
        "some samples are far worse than the total shows",
    ),
    _sqnr_guard(
        "p1_sample_sqnr_db",
        "Worst 1%",
        "One sample in 100 has this SQNR or a lower one.",
        "a few samples are ruined",
    ),
    MetricRow(
        "unmasked_sqnr_db",
        "SQNR without the mask",
        "This is the SQNR of all positions, with those that a guessed mask leaves out.",
        "power",
        "floor",
        "floating-point values, and a mask that was guessed",
        unit="dB",
        decimals=1,
        in_budget=False,
        guards_against="the guessed mask hides nearly all of its error",
    ),
    _share_guard(
        "minority_agreement",
        "Minority agreement",
        "This is the agreement on the decisions where the float model does not give its commonest "
        "answer. A constant answer gets 0.",
        "decisions other than boxes",
        "it loses most of the rarer answers",
    ),
    _share_guard(
        "list_overlap",
        "List overlap",
        "This is the share of a list's entries that both models have, at about the same rank if "
        "the list is ranked.",
        "a list of indices, such as TopK or NonMaxSuppression makes",
        "its lists hold other entries",
    ),
    MetricRow(
        "wer",
        "Word error rate",
        "The word error rate is the share of the float model's words that the quantized model "
        "changes, drops or adds to.",
        "task",
        "ceiling",
        "a task that writes text",
        unit="%",
        decimals=1,
        perfect=0,
        least=0,
        counts_answers=True,
        baseline_tolerance=0.02,
    ),
    MetricRow(
        "perplexity_ratio",
        "Perplexity ratio",
        "This is the quantized model's perplexity on the text, over the float model's.",
        "task",
        "ceiling",
        "the task `text-generation`",
        decimals=3,
        perfect=1,
        least=1,
        baseline_tolerance=0.02,
    ),
    MetricRow(
        "recall",
        "Recall",
        "Recall is the share of each sample's ten nearest neighbours that both models find.",
        "task",
        "floor",
        "the task `embedding`",
        unit="%",
        decimals=1,
        perfect=1,
        least=0,
        most=1,
        counts_answers=True,
        baseline_tolerance=0.02,
    ),
    MetricRow(
        "rank_correlation",
        "Rank correlation",
        "This is Spearman's correlation between the two models' orders of a query's passages, "
        "averaged over the queries.",
        "task",
        "floor",
        "the task `ranking`",
        decimals=3,
        perfect=1,
        least=-1,
        most=1,
        baseline_tolerance=0.01,
    ),
    MetricRow(
        "spectral_distance",
        "Spectral distance",
        "This is the typical difference between the two sounds' mel spectrograms, once they are "
        "aligned in time.",
        "task",
        "ceiling",
        "the task `text-to-speech`",
        unit="dB",
        decimals=2,
        perfect=0,
        least=0,
        baseline_tolerance=0.25,
        relative_tolerance=True,
    ),
)

METRICS: Mapping[str, MetricRow] = {row.name: row for row in _ROWS}
"""Reports show the metrics in this order."""
OUTPUT_METRICS: Mapping[str, MetricRow] = {row.name: row for row in _ROWS if row.family != "task"}
"""Those that one output of a model can have."""
BUDGET_METRICS: Mapping[str, MetricRow] = {row.name: row for row in _ROWS if row.in_budget}
FLOORS = tuple(row.name for row in _ROWS if row.bound == "floor")
"""The metrics for which more is better."""

BREAKAGES: Mapping[str, str] = {
    "finite": "It is NaN or infinite in only one of the two models.",
    "shape": "Its shape is not the float output's.",
}
"""What makes an output miss any budget, by the word that stands for it in `missed`."""

MEDIAN_MARGIN_DB = 3.0
P5_MARGIN_DB = 10.0
"""How far the median sample, and the one at the 5th percentile, may lie under a budget's SQNR."""
