"""Jobs drawn at random, whose every verdict is held to an independent judge on fresh samples.

Run it with `-s` to see the counts that docs/budgets.md gives.
"""

import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import chain
from itertools import count as count_from
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx_ir as ir
import pytest

import quantry
from quantry.engine.compute.clock import Clock, current_clock
from tests.engine.adversary import referee
from tests.engine.adversary.networks import DAMAGES, DECIDING, HEADS, Network
from tests.engine.adversary.populations import POPULATIONS
from tests.engine.graphs import run

FRESH = 4000
WRONG = {("bad", "passed"), ("sound", "failed"), ("", "refused")}
SCHEMES = ("auto", "int8", "int8-static", "w8", "w4", "w2")


@dataclass
class Outcome:
    job: str
    verdict: str
    ruling: str
    reason: str


def draw_budget(random, head):
    if head in DECIDING and (head == "label" or random.random() < 0.6):
        if random.random() < 0.6:
            return {"agreement": float(random.choice([0.9, 0.95, 0.99]))}
        return {"accuracy_drop": float(random.choice([0.01, 0.03]))}
    return {"sqnr_db": float(random.choice([15, 20, 25, 30, 40]))}


def play(seed, folder):
    random = np.random.default_rng([seed, 12])
    head, population = str(random.choice(list(HEADS))), str(random.choice(list(POPULATIONS)))
    network = Network(head, seed, skew=float(random.choice([0, 0, 3])) * (head in DECIDING))
    sound, budget = network.model(), draw_budget(random, head)
    count = int(random.choice([100, 200, 400]))
    rows = POPULATIONS[population](random, count + FRESH).astype(np.float32)
    labels = referee.labels_of(run(sound, {"x": rows}), random)
    data = {"x": rows[:count]} | ({"labels": labels[:count]} if "accuracy_drop" in budget else {})
    recipe = {"budget": budget}
    try:
        if random.random() < 0.2:
            recipe["scheme"] = how = str(random.choice(SCHEMES))
            path = folder / "result.onnx"
            report = quantry.quantize(ir.to_proto(sound), path, data=data, recipe=recipe)
            candidate = ir.load(path)
        else:
            how, sizes = str(random.choice(DAMAGES)), np.abs(rows[rows != 0])
            candidate = network.model(how, random.random(), 1.5 * np.median(sizes), sizes.max())
            models = ir.to_proto(sound), ir.to_proto(candidate)
            report = quantry.compare(*models, data=data, recipe=recipe)
    except quantry.InputError as refusal:
        return Outcome(f"{seed}: {head}, {population}, {budget}", "refused", "", refusal.message)
    fresh, first = np.unique(rows[count:], axis=0, return_index=True)
    outputs = (run(model, {"x": fresh}) for model in (sound, candidate))
    ruling, reason = referee.rule(budget, *outputs, labels[count:][first], report.samples.verdict)
    job = f"{seed}: {head}, {population}, {how}, {budget}"
    return Outcome(job, report.verdict, ruling, reason or report.summary)


def play_on_one_core(core, seeds):
    """Models this small run quicker without threads."""
    os.sched_setaffinity(0, {core})
    tick = count_from(step=0.125).__next__
    current_clock.set(Clock(tick, tick, times_kernels=False))
    outcomes = []
    for seed in seeds:
        with TemporaryDirectory() as folder:
            outcomes.append(play(seed, Path(folder)))
    return outcomes


def campaign(seeds):
    cores = sorted(os.sched_getaffinity(0))
    shares = [seeds[start :: len(cores)] for start in range(len(cores))]
    with ProcessPoolExecutor(len(cores), get_context("spawn")) as pool:
        outcomes = list(chain.from_iterable(pool.map(play_on_one_core, cores, shares)))
    counts = Counter((one.ruling, one.verdict) for one in outcomes)
    print(*sorted(counts.items()), sep="\n")
    print(*(one for one in outcomes if (one.ruling, one.verdict) in WRONG), sep="\n")
    return outcomes, counts


def test_the_referee_tells_harm_from_none():
    x = {"x": POPULATIONS["plain"](np.random.default_rng(0), 500).astype(np.float32)}
    network = Network("offset", 0, 0)
    sound, constant = run(network.model(), x), run(network.model("constant"), x)
    assert referee.rule({"sqnr_db": 15}, sound, sound, None, 100)[0] == "sound"
    assert referee.rule({"sqnr_db": 15}, sound, constant, None, 100)[0] == "bad"


@pytest.mark.slow
def test_no_false_pass_in_a_thousand_jobs():
    outcomes, counts = campaign(range(1000))
    assert [one for one in outcomes if (one.ruling, one.verdict) == ("bad", "passed")] == []
    # Neither kind may be so rare that the test proves nothing.
    assert min(counts["bad", "failed"], counts["sound", "passed"]) > 200
    assert counts["sound", "failed"] < 0.03 * counts["sound", "passed"]
    assert counts["", "refused"] < 20
