import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from quantry.reports.formats import FORMATS
from quantry.reports.html import html
from quantry.reports.junit import junit
from quantry.reports.markdown import markdown
from quantry.reports.outcome import Change, Mishap, Result
from quantry.reports.plots import Axis, bars, error_by_layer, frontier
from quantry.schemas.report import Histogram
from tests.example_reports import candidate, layer, named_everywhere, output, report

ODD_NAMES = [
    "a|b\\|c",
    "`a``b`",
    "<script>alert(1)</script>",
    '"><img/src=x>',
    "@mention",
    "#12",
    ":smile:",
    "]]>&amp;",
    "[a](b)![c](d)",
    "**a**_b_~~c~~$d$",
    "www.example.com",
    "</details><!--",
    "{{7*7}}",
]
CONTROLS = "a\0\x1b[2J\u202e\ufffe\r\n# b"


class Page(HTMLParser):
    """The elements of some HTML, its text, and the part of that which is not code."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text, self.prose, self._in_code = [], "", "", False
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, sorted(dict(attributes))))
        self._in_code = tag == "code"

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        self.text += data
        self.prose += "" if self._in_code else data

    def structure(self):
        return [tag for tag in self.tags if tag[0] != "code"]


def everywhere(name, count=1):
    changes = [Change("accuracy", "SQNR", name, "2", "1", "regressed", "tolerance 1")] * count
    return Result(name, named_everywhere(name, count), changes)


def commented(outcome):
    return Page(
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown(outcome))
    )


def cases(outcome):
    """Each test's name and how it ended, once the totals are seen to agree."""
    (suite,) = ElementTree.fromstring(junit(outcome).encode())
    found = [(case.get("name"), case[0].tag) for case in suite.iter("testcase")]
    tags = [tag for _, tag in found]
    totals = [len(tags), *map(tags.count, ("failure", "error", "skipped"))]
    assert [int(suite.get(key)) for key in ("tests", "failures", "errors", "skipped")] == totals
    return dict(found)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text(name):
    comment, page = commented(everywhere(name)), Page(html(everywhere(name)))
    assert comment.structure() == commented(everywhere("plain")).structure()
    assert comment.text.count(name) == commented(everywhere("plain")).text.count("plain")
    assert name not in comment.prose
    assert page.structure() == Page(html(everywhere("plain"))).structure() and name in page.text
    assert cases(everywhere(name))[f"sqnr_db of {name}"] == "failure"


@pytest.mark.parametrize("form", FORMATS)
def test_control_characters_are_spelled_out(form):
    for outcome in (everywhere(CONTROLS), Mishap(CONTROLS + "\udcff", "odd", CONTROLS)):
        text = FORMATS[form].render(outcome)
        assert text.replace("\n", "").isprintable() and "x1b" in text


@settings(max_examples=25)
@given(st.text(st.sampled_from("`|\\<>&@#*_[]() \n\0a1-.:!"), min_size=1, max_size=12))
def test_no_name_changes_a_comments_structure(name):
    comment = commented(everywhere(name))
    assert comment.structure() == commented(everywhere("plain")).structure()
    assert not set("@#`") & set(comment.prose)


def test_a_comment_fits_github_whatever_the_report():
    text = markdown(everywhere("| " * 5000, count=30))
    assert len(text.encode()) < 65_536 and "failed" in text.splitlines()[0]
    assert "does not fit" in text.splitlines()[-1]
    many = [output(name=f"o{n}") for n in range(99)] + [output(name="last", missed=["sqnr_db"])]
    text = markdown(Result("m", report(outputs=many)))
    assert "| ❌ | `last` |" in text and "And 80 more." in text


def test_junit_fails_only_what_was_missed():
    group = {"axis": 1, "channels": "4-83", "sqnr_db": 3, "cosine": 0.5, "missed": ["sqnr_db"]}
    outputs = [
        output(name="boxes", missed=["sqnr_db"], groups=[group]),
        output(name="broken", budget={}, missed=["finite"]),
    ]
    changes = [Change("size", "Size", state="regressed"), Change("speed", "Speed-up")]
    assert cases(Result("m", report(verdict="failed", outputs=outputs), changes)) == {
        "verdict": "failure",
        "sqnr_db of boxes": "system-out",
        "sqnr_db of boxes, channels 4-83": "failure",
        "finite of broken": "failure",
        "kernels on cpu": "system-out",
        "size: Size": "failure",
        "speed: Speed-up": "skipped",
    }
    assert set(cases(Result("m", report())).values()) == {"system-out"}
    assert cases(Result("m", report(verdict="unverified")))["verdict"] == "skipped"
    assert cases(Mishap("m", "crashed", "It crashed.")) == {"verdict": "error"}


def test_a_page_of_5000_layers_is_small_and_shows_the_worst():
    layers = [layer(f"/block.{n}/attention/MatMul", 40 + n % 7) for n in range(5000)]
    layers[3333] = layer("the culprit", 2)
    found = report(layers=layers)
    page = html(Result("m", found))
    assert len(page) < 1_000_000 and page.count("<circle") <= 250
    assert page.count("the culprit") == 3  # its dot, its histogram and its row
    assert "the culprit" in max(error_by_layer(found.layers).dots, key=lambda dot: dot.y).title
    assert not re.search(r"<script|<link|\b(src|href|style)=|url\(|@import", page)


def test_a_report_with_nothing_measured_renders():
    bare = report(verdict="unverified", outputs=[{"name": "y"}], latency=None, samples={})
    for form in FORMATS.values():
        text = form.render(Result("m", bare))
        assert "unverified" in text or "skipped" in text
        assert "None" not in text


def test_the_frontier_joins_only_candidates_that_none_beats():
    tried = [
        candidate("fast", speedup=3, sqnr_db=28, within_budget=False),
        candidate("beaten", speedup=1.5, sqnr_db=31),
        candidate("best", speedup=2, sqnr_db=33, chosen=True),
        candidate("untimed", speedup=None),
    ]
    plot = frontier(report(search={"candidates": tried}), by_speed=True)
    places = {dot.kind: (dot.x, dot.y) for dot in plot.dots}
    assert len(plot.dots) == 3 and plot.line == [places["outside"], places["chosen"]]
    assert places["chosen"][1] < plot.y.at(plot.floor) < places["outside"][1]


@given(st.lists(st.floats(-200, 1e6).map(lambda value: round(value, 6)), min_size=1, max_size=4))
def test_an_axis_holds_its_values_and_a_few_ticks(values):
    axis = Axis.around("", values, 10, 110)
    assert all(10 < axis.at(value) < 110 for value in values)
    assert 2 <= len(axis.ticks) <= 8 and all(10 <= place <= 110 for place, _ in axis.ticks)


def test_a_histogram_is_placed_within_its_range():
    drawn = bars(Histogram(low=0, high=1, counts=[0, 5]), (0, 2))
    assert drawn.kept == (1, 199) and drawn.path.startswith("M50.5 ")
    assert bars(Histogram(low=0, high=0, counts=[0]), None).path == ""


def test_a_near_miss_is_not_rounded_into_its_limit():
    near = output(agreement=0.99925, budget={"agreement": 0.9993}, missed=["agreement"])
    text = junit(Result("m", report(outputs=[near])))
    assert "Agreement is 99.925%, and the budget is at least 99.93%." in text
