"""Scoring how well each passage answers a query."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from quantry.engine.accuracy.classes import compare_classes
from quantry.engine.accuracy.fixes import limits_of
from quantry.engine.accuracy.shares import DecisionSums, agreement
from quantry.engine.data.samples import Caption, Sample
from quantry.engine.graph.name_patterns import literally
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.measured import Measured, mean_near_one
from quantry.engine.tasks.one_run import OneRunTask, Outputs, counted_rows
from quantry.engine.tensors.arrays import Array
from quantry.schemas.outputs import OutputRule
from quantry.schemas.task_report import ChangedExample, TaskScore

_POOLED_PAIRS = 8  # a judgement: about as many as a reranker is usually given


class _Hit(NamedTuple):
    caption: Caption
    expected: float
    got: float


class Ranking(OneRunTask):
    """A sample is one query with its passages."""

    text = "queries"
    labels = "none"

    def output_rules(self) -> list[OutputRule]:
        """Only the order of the scores counts, unless the budget asks more of them."""
        asks_more = bool(limits_of(self.budget.on_outputs))
        return [] if asks_more else [OutputRule(name=literally(self.main), threshold=False)]

    def compare(self, sample: Sample, expected: Outputs, got: Outputs) -> Iterator[list[_Hit]]:
        ours, theirs = (self._scores(side[self.main]) for side in (expected, got))
        yield [_Hit(sample.caption(i), ours[i], theirs[i]) for i in counted_rows(sample, len(ours))]

    def _scores(self, values: Array) -> list[float]:
        table = np.atleast_1d(values).astype(float).reshape(len(np.atleast_1d(values)), -1)
        if len(table) == 1 and table.shape[1] > 2:  # one row scores all of a query's passages
            return list(table[0])
        if table.shape[1] > 2:
            raise self.mismatch(f"its output {self.main!r} has more than one score for a pair")
        return list(table[:, 0] if table.shape[1] == 1 else table[:, 1] - table[:, 0])

    def measure(self, compared: Sequence[list[_Hit]], fresh: float) -> Measured:
        lists, caveats = [hits for hits in compared if len(hits) > 1], {}
        lone = [hits[0] for hits in compared if len(hits) == 1]
        scores = _top_hit_accuracy(lists)
        if len(lone) > max(len(lists), 1):
            starts = range(0, len(lone) - 1, _POOLED_PAIRS)
            lists += [lone[start : start + _POOLED_PAIRS] for start in starts]
            caveats["queries_pooled"] = (
                f"Most queries have one passage, so {_POOLED_PAIRS} unrelated pairs at a time were "
                "ranked together."
            )
        if not lists:
            return Measured()
        sides = [np.array([[hit.expected, hit.got] for hit in hits]).T for hits in lists]
        decisions = [compare_classes(one[:1], one[1:], 1, False, None, None) for one in sides]
        correlations = np.array([_spearman(*one) for one in sides])
        estimates = {
            "agreement": agreement(DecisionSums(decisions, True, fresh)),
            "rank_correlation": mean_near_one(correlations, 2, -1),
        }
        examples = list(map(_example, lists, correlations))
        return Measured(estimates, examples, scores, caveats=caveats, samples=len(lists))


def _spearman(ours: Array, theirs: Array) -> float:
    first, second = (rankdata(side) - (len(side) + 1) / 2 for side in (ours, theirs))
    spread = float(np.sqrt((first @ first) * (second @ second)))
    return float(first @ second / spread) if spread else float(not first.any())


def _best(hits: list[_Hit]) -> tuple[_Hit, _Hit]:
    return max(hits, key=lambda hit: hit.expected), max(hits, key=lambda hit: hit.got)


def _example(hits: list[_Hit], correlation: float) -> ChangedExample:
    query = hits[0].caption.shown.partition(" | ")[0]
    orders = sorted(hits, key=lambda hit: -hit.expected), sorted(hits, key=lambda hit: -hit.got)
    place, ours, theirs = next(
        ((i, a, b) for i, (a, b) in enumerate(zip(*orders, strict=True)) if a is not b),
        (0, hits[0], hits[0]),
    )
    answers = [
        f"{place + 1}. {hit.caption.shown.removeprefix(f'{query} | ')}" for hit in (ours, theirs)
    ]
    change = 1 - correlation + (place == 0 and ours is not theirs)
    return example(Caption(query), answers[0], answers[1], change)


def _top_hit_accuracy(lists: Sequence[list[_Hit]]) -> dict[str, TaskScore]:
    """How often the top hit is one that the labels rate highest."""
    right = []
    for hits in lists:
        try:
            ratings = {hit: float(hit.caption.label or "") for hit in hits}
        except ValueError:
            continue
        if len(set(ratings.values())) > 1:
            right.append([ratings[top] == max(ratings.values()) for top in _best(hits)])
    if not right:
        return {}
    ours, theirs = np.mean(right, 0)
    return {"top_hit_accuracy": TaskScore(float_value=ours, value=theirs)}
