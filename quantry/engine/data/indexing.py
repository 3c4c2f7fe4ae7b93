"""Hashing every run of a dataset and every row in it, and batching repeated rows only once."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import onnx_ir as ir

from quantry.catalog import limits
from quantry.engine.context import Context
from quantry.engine.data.batches import Runs
from quantry.engine.data.digests import bare_row, feed_digest, rounded_feeds
from quantry.engine.data.rows import RowFinder, is_blank, row_of, rows_in
from quantry.engine.data.samples import REPEATED, Rows, Sample, SampleRow, Samples
from quantry.engine.data.signature import Input
from quantry.engine.tensors.arrays import Feed


def index_samples(
    fit: Callable[[Feed, int], Sample],
    runs: Runs,
    model: ir.Model,
    inputs: Mapping[str, Input],
    context: Context,
) -> Samples:
    """Read each run once, and give them all as samples whose rows have positions and hashes.

    `fit` makes a sample of a run's stored arrays and its number.
    """

    def read(run: int) -> Sample:
        return fit(runs.load(run), run)

    # One run may as well be one sample whose first axis is no batch, which only the model can tell.
    batch = runs.batch if runs.count > 1 else 1
    finder = RowFinder(model, inputs, batch, most=limits.SAMPLES // runs.count)
    digests: list[str] = []
    batches: list[Rows] = []
    total = 0
    for run in range(runs.count):
        stored = runs.load(run)
        feed = fit(stored, run).feed
        axes = finder.axes(feed)
        digests.append(feed_digest(feed))
        rows = list(rows_in(feed, axes))
        real = len(rows)
        while run == runs.count - 1 and real > 1 and is_blank(rows[real - 1], inputs, axes):
            real -= 1
        places = [*range(total, total + real), *[REPEATED] * (len(rows) - real)]
        forms = (rows, *(rows_in(each, axes) for each in rounded_feeds(feed, stored)))
        bare = ([bare_row(row, inputs) for row in form] for form in forms)
        hashes = ([_digest(row, feed, digests[-1]) for row in form] for form in bare)
        batches.append(tuple(map(_sample_row, places, *hashes)))
        total += real
    samples = Samples(read, range(runs.count), digests, batches)
    distinct = samples.counted_once()
    if distinct.row_count == total:
        return samples
    context.warn(
        "repeated_samples",
        f"{total - distinct.row_count:,} of {total:,} samples repeat others in the same file. A "
        "repeat adds no evidence, so it does not count for the verdict.",
    )
    movable = batch > 1 and finder.rows_are_independent
    return _regrouped(samples, distinct, finder, batch) if movable else samples


def _digest(row: Feed, feed: Feed, known: str) -> str:
    """A row's hash. Most rows are a whole feed, whose hash is `known`."""
    is_whole = all(row.get(name) is array for name, array in feed.items())
    return known if is_whole else feed_digest(row)


def _sample_row(position: int, digest: str, *rounded: str) -> SampleRow:
    return SampleRow(position, digest, tuple(each for each in rounded if each != digest))


def _regrouped(samples: Samples, distinct: Samples, finder: RowFinder, batch: int) -> Samples:
    """Batches of the distinct rows. With repeats left in, calibration would see nearly every row.

    The last batch is filled up with repeats of its own rows, which do not count.
    """
    rows = [row for run in distinct.batches or () for row in run if row.position != REPEATED]
    groups = [rows[start : start + batch] for start in range(0, len(rows), batch)]

    def read(run: int) -> Sample:
        original = cache(samples.read)
        group = groups[run]
        places = [divmod(group[slot % len(group)].position, batch) for slot in range(batch)]
        first = original(places[0][0])
        axes = finder.axes(first.feed)
        parts = [row_of(original(number).feed, axes, row) for number, row in places]
        joined = {
            name: np.concatenate([part[name] for part in parts], axis)
            for name, axis in axes.items()
        }
        labelled = ((original(number).labels, row) for number, row in places)
        labels = [values[row] for values, row in labelled if values is not None]
        return Sample(first.feed | joined, np.stack(labels) if labels else None)

    return Samples(
        read,
        range(len(groups)),
        [feed_digest(read(run).feed) for run in range(len(groups))],
        [
            (*group, *[group[0]._replace(position=REPEATED)] * (batch - len(group)))
            for group in groups
        ],
        regrouped_from=dict(zip(samples.digests, samples.batches or (), strict=True)),
    )
