"""The screen, the exports and the terminal agree on what decided, what held and its wording."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

from quantry.catalog.metrics import METRICS
from quantry.cli.summary import conclude
from quantry.reports import figures, words
from quantry.reports.formats import FORMATS
from quantry.reports.limits import limit_rows
from quantry.reports.outcome import Result
from tests.dashboard.conftest import needs_chromium, press, region, show
from tests.example_reports import output, report

pytestmark = pytest.mark.browser

NEAR_MISS = {"axis": 1, "channels": "4-83", "sqnr_db": 39.9991, "cosine": 1, "missed": ["sqnr_db"]}
REPORTS = {
    "group": [output(sqnr_db=64.8, budget={"sqnr_db": 40}, missed=["sqnr_db"], groups=[NEAR_MISS])],
    "decisions": [output(budget={"agreement": 0.98004, "kl": 2e-5}, missed=["agreement", "kl"])],
    "held": [output(sqnr_db=30.25), output(name="boxes", sqnr_db=30.04)],
}


@pytest.mark.parametrize("name", REPORTS)
def test_every_place_leads_with_the_same_limit_in_the_same_words(
    page, site, searched, capsys, name
):
    result = Result("job", report(outputs=REPORTS[name]))
    rows = limit_rows(result.report)
    show(page, site, searched, result.report)
    cells = [
        ["Missed" if row.missed else "Held", row.output, row.metric, row.measured, row.budget]
        for row in rows
    ]
    shown = region(page, "Against the budget").locator("tbody td:not(:nth-child(5))")
    expect(shown).to_have_text([cell for row in cells for cell in row])
    expect(page.locator(".tile").first).to_contain_text(rows[0].measured + rows[0].metric)

    texts = {name: form.render(result) for name, form in FORMATS.items()}
    cases = ElementTree.fromstring(texts["junit"]).iterfind(".//*[@classname='job.budget']/*")
    assert [(one.tag == "failure", one.text) for one in cases] == [
        (row.missed, row.sentence) for row in rows
    ]
    for name, missed, held in (("markdown", "❌", "✅"), ("html", ">missed<", ">held<")):
        lines = [line for line in texts[name].splitlines() if re.search("at (least|most)", line)]
        for line, row in zip(lines[-len(rows) :], rows, strict=True):
            assert (missed if row.missed else held) in line and row.metric in line
            assert row.measured in line and row.budget in line.replace("`", "")
    conclude(result)
    printed = " ".join(capsys.readouterr().out.split())
    assert rows[0].measured in printed and rows[0].budget in printed


def test_every_figure_is_written_alike(page, site):
    random = np.random.default_rng(0)
    ties = [0, 0.125, 0.25, 0.375, 2.5, 28.85, 0.99995, 999.5, 1e-5, -0.004]
    values = [*ties, *(10 ** random.uniform(-7, 4, 150)), *random.uniform(0, 60, 150).round(2)]
    page.goto(f"{site.url}/#/workers")
    expect(page).to_have_title("Workers · Quantry")
    found = page.evaluate(
        """async ([names, values]) => {
          const module = (path) => import(`${location.origin}/dashboard/js/${path}`);
          const { metricNamed } = await module("report/metrics.js");
          const { bytes, milliseconds, times } = await module("format.js");
          const written = ({ format, exact, beside }, value) =>
            [format(value), exact(value), beside(value * 1.00001, value)];
          return values.map((value) => [
            names.map((name) => written(metricNamed(name), value)),
            [bytes(Math.floor(Math.abs(value) * 1e6)), milliseconds(value), times(value)],
          ]);
        }""",
        [list(METRICS), list(map(float, values))],
    )
    for value, (metrics, others) in zip(values, found, strict=True):
        assert metrics == [
            [
                figures.figure(name, value),
                figures.exact_figure(name, value),
                figures.figure_beside(name, value * 1.00001, value),
            ]
            for name in METRICS
        ]
        size = words.file_size(int(abs(value) * 1e6))
        assert others == [size, figures.duration(value), figures.times(value)]


def test_candidates_are_shown_by_the_budgets_metric_with_why_they_lost(page, site, searched):
    job = site.run(**searched.ids, recipe={"goal": "size", "budget": {"kl": 1e-4}})
    candidates = site.get(f"jobs/{job['id']}/report")["search"]["candidates"]
    assert [bool(one["lost"]) for one in candidates] == [not one["chosen"] for one in candidates]
    page.goto(f"{site.url}/#/jobs/{job['id']}")
    card = region(page, "Candidates")
    expect(card).to_contain_text("KL divergence, lower is better")
    card.get_by_text("All candidates as a table").click()
    expect(card.locator("tbody td[data-label='KL divergence']")).to_have_text(
        [figures.figure_beside("kl", one["figures"]["kl"], 1e-4) for one in candidates]
    )


@pytest.mark.parametrize(
    ("button", "budget"),
    [
        ("looser budget: SQNR at least 67 dB", {"sqnr_db": 67, "cosine": 0.98}),
        ("tighter budget: SQNR at least 73 dB", {"sqnr_db": 73, "cosine": 0.995}),
    ],
)
def test_one_click_tries_another_budget(page, site, inputs, button, budget):
    needs_chromium("read a request's body")
    job = site.run(**inputs, recipe={"scheme": "w8", "budget": {"sqnr_db": 70, "cosine": 0.99}})
    page.goto(f"{site.url}/#/jobs/{job['id']}")
    with page.expect_request(lambda request: request.url.endswith("/jobs")) as sent:
        press(page, f"Try a {button}")
    assert sent.value.post_data_json["recipe"] == {"scheme": "w8", "budget": budget}
