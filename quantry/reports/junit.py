"""JUnit XML: a test for the verdict, the kernels, and each limit, device and baseline figure."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from quantry.reports.limits import limit_rows
from quantry.reports.outcome import Mishap, Outcome, Result
from quantry.reports.words import facts, kernels_line, one_line, printable

_PASSED = "system-out"
_TAGS = {"passed": _PASSED, "held": _PASSED, "unverified": "skipped", "not compared": "skipped"}
_LONGEST_MESSAGE = 2000
"""A judgement: the attribute is a preview, and the element's text has the whole message."""


class _TestCase(NamedTuple):
    group: str
    name: str
    tag: str
    """The XML element that holds the message, which says how the test ended."""
    message: str


def junit(outcome: Outcome) -> str:
    """Render a job's outcome as a JUnit test suite."""
    if isinstance(outcome, Mishap):
        said = f"{outcome.message} [{outcome.code}]"
        cases, log = [_TestCase("job", "verdict", "error", said)], ""
        if outcome.remedy:
            log = f"Fix: {outcome.remedy}"
    else:
        cases, log = list(_cases(outcome)), "\n".join(_log(outcome))
    tags = Counter(case.tag for case in cases)
    totals = {"tests": len(cases), "failures": tags["failure"], "errors": tags["error"]}
    attributes = {key: str(count) for key, count in totals.items()}
    name = one_line(outcome.name)
    root = ElementTree.Element("testsuites", attributes, name="quantry")
    suite = ElementTree.SubElement(
        root, "testsuite", attributes, skipped=str(tags["skipped"]), name=name, time="0"
    )
    for case in cases:
        test = ElementTree.SubElement(
            suite, "testcase", classname=f"{name}.{case.group}", name=one_line(case.name), time="0"
        )
        note = ElementTree.SubElement(test, case.tag)
        note.text = printable(case.message)
        if case.tag != _PASSED:
            note.set("message", one_line(case.message, _LONGEST_MESSAGE))
    ElementTree.SubElement(suite, "system-out").text = printable(log)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _cases(result: Result) -> Iterator[_TestCase]:
    report = result.report
    yield _TestCase("job", "verdict", _tag(report.verdict), report.summary)
    for row in limit_rows(report):
        tag = "failure" if row.missed else _PASSED
        yield _TestCase("budget", f"{row.key} of {row.output}", tag, row.sentence)
    kernels = report.kernels
    yield _TestCase(
        "device", f"kernels on {report.device.name}", _tag(kernels.verdict), kernels_line(kernels)
    )
    for other in report.verifications:
        message = " ".join(other.faults) or other.verdict
        yield _TestCase("device", f"verdict on {other.device.name}", _tag(other.verdict), message)
    for change in result.changes:
        name = f"{change.aspect}: {change.subject}"
        yield _TestCase("baseline", name, _tag(change.state), change.sentence)


def _tag(standing: str) -> str:
    return _TAGS.get(standing, "failure")


def _log(result: Result) -> Iterator[str]:
    yield from (f"{label:<9}{fact}" for label, fact in facts(result.report))
    yield from (f"Warning: {each.message} [{each.code}]" for each in result.report.warnings)
