"""A summary for a pull request, short enough for one comment on GitHub."""

import re
import string
from collections.abc import Iterator, Sequence

from quantry.reports.figures import figure, times
from quantry.reports.limits import limit_rows
from quantry.reports.outcome import Change, Mishap, Outcome, Result
from quantry.reports.task import EXAMPLE_HEADINGS, changed_examples
from quantry.reports.words import candidate_notes, counted, facts, file_size, one_line, worst_sqnr
from quantry.schemas.report import Report

MOST_BYTES = 60_000
"""GitHub takes 65,536 characters, and a pipeline may add some of its own."""

# These three are judgements: they keep one long table or name from filling the whole comment.
_MOST_ROWS = 20
_LONGEST_NAME = 100
_LONGEST_PROSE = 800
_SIGNS = {"passed": "✅", "held": "✅", "unverified": "⚠️", "not compared": "⚪"}
_CUT = "The rest does not fit here. The JSON and HTML reports have it."
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")

# Words that no dialect reads as markup, a link, a mention, a reference or an emoji.
_PLAIN_WORD = re.compile(
    r"""(?!.*(?:www\.|GH-))[('"+-]*(?:[^\W_]+(?:[_.,'-][^\W_]+)*%?|`\w+`)[)'".,:;]*|→|""", re.I
)


def markdown(outcome: Outcome) -> str:
    """Render a job's outcome as Markdown, leaving out the blocks that do not fit."""
    text = ""
    for block in _mishap(outcome) if isinstance(outcome, Mishap) else _result(outcome):
        if len(f"{text}{block}\n\n{_CUT}\n".encode()) > MOST_BYTES:
            return f"{text}{_CUT}\n"
        text += f"{block}\n\n"
    return text.removesuffix("\n")


def _mishap(mishap: Mishap) -> Iterator[str]:
    yield f"### ❌ Quantry: no result for {_code(mishap.name)}"
    yield f"**Error** {_code(mishap.code)}: {_prose(mishap.message)}"
    if mishap.remedy:  # JSON has no line break, so no line of it can close the block
        yield f"**Fix:** add this to the command.\n\n```sh\n{mishap.remedy}\n```"


def _result(result: Result) -> Iterator[str]:
    report = result.report
    yield f"### {_sign(result.status)} Quantry: {_code(result.name)} {_prose(result.status)}"
    yield f"**Summary:** {_prose(result.summary)}"
    if result.changes:
        yield _changes(result.changes)
    if limits := limit_rows(report):
        yield _table(
            ["", "Output", "Metric", "Measured", "95% interval", "Budget"],
            [
                [
                    _sign("missed" if row.missed else "held"),
                    _code(row.output),
                    *map(_prose, (row.metric, row.measured, row.interval, row.budget)),
                ]
                for row in limits
            ],
        )
    yield _table(
        ["Model", ""],
        [[label, _prose(fact.replace(" -> ", " → "))] for label, fact in facts(report)],
    )
    yield from _details(report)


def _changes(changes: Sequence[Change]) -> str:
    rows = [
        [
            _sign(change.state),
            change.figure + ("" if change.output is None else f" of {_code(change.output)}"),
            change.before,
            change.after,
            _prose(f"{change.aspect} {change.state}: {change.note}"),
        ]
        for change in changes
    ]
    return _table(["", "Against the baseline", "Before", "Now", ""], rows)


def _details(report: Report) -> Iterator[str]:
    if report.verifications:
        rows = [
            [
                _sign(each.verdict),
                _code(each.device.name),
                figure("sqnr_db", worst_sqnr(each)),
                times(each.latency.speedup if each.latency else None),
                _prose(each.faults[0] if each.faults else each.verdict),
            ]
            for each in report.verifications
        ]
        yield _table(["", "Also on", "Worst SQNR", "Speed-up", ""], rows)
    if examples := changed_examples(report):
        rows = [[_code(text) if text.strip() else "-" for text in one] for one in examples]
        yield _folded("The samples that changed most", _table(EXAMPLE_HEADINGS, rows))
    if report.warnings:
        rows = [[_code(each.code), _prose(each.message)] for each in report.warnings]
        yield _folded(counted(len(rows), "warning"), _table(["Code", "Warning"], rows))
    if report.search and report.search.candidates:
        rows = [
            [
                _code(each.name),
                figure("sqnr_db", each.sqnr_db),
                file_size(each.bytes),
                times(each.speedup),
                _prose(candidate_notes(each)),
            ]
            for each in report.search.candidates
        ]
        table = _table(["Candidate", "SQNR", "Size", "Speed-up", ""], rows)
        yield _folded(counted(len(rows), "candidate"), table)


def _sign(standing: str) -> str:
    return _SIGNS.get(standing, "❌")


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    shown = [headings, ["---"] * len(headings), *rows[:_MOST_ROWS]]
    table = "\n".join(f"| {' | '.join(row)} |" for row in shown)
    return f"{table}\n\nAnd {len(rows) - _MOST_ROWS:,} more." if rows[_MOST_ROWS:] else table


def _code(name: str) -> str:
    """Write a name as code, since a backslash does not stop mentions and links."""
    name = one_line(name, _LONGEST_NAME)
    if re.fullmatch(r"[^`|<>&\\\s](?:[^`|<>&\\]*[^`|<>&\\\s])?", name):
        return f"`{name}`"
    return "<code>" + _PUNCTUATION.sub(lambda sign: f"&#{ord(sign[0])};", name) + "</code>"


def _prose(text: str) -> str:
    """Write a message so that any word that could be read as markup becomes code."""
    words = one_line(text, _LONGEST_PROSE).split(" ")
    return " ".join(w if w == "-" or _PLAIN_WORD.fullmatch(w) else _code(w) for w in words)
