"""Writes the manual's tables from the catalog's rows.

`python -m quantry.catalog.manual docs` rewrites every generated section in that folder, and the
page of operators. With no folder, it prints the page of operators.
"""

import argparse
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from quantry.catalog.data_formats import DATA_FORMATS
from quantry.catalog.devices import DEVICES
from quantry.catalog.forms import FORMS, Numbers
from quantry.catalog.metrics import METRICS
from quantry.catalog.operators import OPERATORS, Operator
from quantry.catalog.schemes import SCHEMES, schemes_of
from quantry.catalog.targets import TARGETS, Target
from quantry.catalog.tasks import TASKS

_START = re.compile(r"^<!-- generated: (\S+) -->\n", re.MULTILINE)
_END = "<!-- end of generated section -->\n"

_OPERATORS_PAGE = """\
# Operators

This page lists the ONNX operators that Quantry quantizes. Any other operator stays in float, and
the report says so. The exception is target `qnn`, which has no float arithmetic, so that every
operator gets QDQ. The page is generated from the operator table by `python -m
quantry.catalog.manual`.

## With weights

{weighted}
## Between layers

These operators have no weights. They compute on calibrated integers where they lie between
calibrated layers, or where a [rule](recipes.md#rules) asks for that. `TopK` also does so under
`int8-static`, and its indices stay exact integers. `Resize` does so only in mode `nearest`.

A `Relu` or `Clip` after an operator that absorbs it is removed, because that operator's quantized
range clips the values in the same way.

{between}"""
_RANGES = {
    "observed": "its own, from the profile",
    "input": "its input's",
    "shared": "its own, handed back to its inputs",
}


def operators_page() -> str:
    """Returns the whole of docs/operators.md."""
    weighted = _table(
        ("Operator", "[Forms](recipes.md#forms)"),
        ((name, _listed(row.forms)) for name, row in OPERATORS.items() if row.forms),
    )
    between = _table(
        ("Operator", "Range of its output", "Absorbs"),
        (
            (name, _RANGES[row.range], ", ".join(row.absorbs))
            for name, row in OPERATORS.items()
            if _runs_between(row)
        ),
    )
    return _OPERATORS_PAGE.format(weighted=weighted, between=between)


def with_current_tables(page: str) -> str:
    """Returns a page of Markdown with each generated section rewritten from the catalog.

    Raises:
        ValueError: A section names no table, or has no end marker.
    """
    text, *sections = _START.split(page)
    for name, rest in zip(sections[::2], sections[1::2], strict=True):
        if name not in TABLES:
            raise ValueError(f"There is no table {name!r}. Use one of: {', '.join(TABLES)}.")
        _, end, after = rest.partition(_END)
        if not end:
            raise ValueError(f"The section {name!r} has no end. Add the line {_END.strip()}")
        text += f"<!-- generated: {name} -->\n\n{TABLES[name]()}\n{end}{after}"
    return text


def stale_pages(folder: Path) -> dict[Path, str]:
    """Returns the right text of each page in the folder that differs from the catalog."""
    texts = {path: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.md"))}
    wanted = {path: with_current_tables(text) for path, text in texts.items()}
    wanted[folder / "operators.md"] = operators_page()
    return {path: text for path, text in wanted.items() if text != texts.get(path)}


def _forms() -> str:
    return _table(
        ("Form", "What it is", "Weights", "Activations"),
        (
            (f"`{name}`", row.description, _numbers(row.weights), _numbers(row.activations))
            for name, row in FORMS.items()
        ),
    )


def _schemes() -> str:
    return _table(
        ("Scheme", "What it does", "Needs data"),
        (
            (f"`{name}`", row.description, "Yes" if row.needs_data else "No")
            for name, row in SCHEMES.items()
        ),
    )


def _targets() -> str:
    return _table(
        ("Target", "Made for", "Schemes", "Verified on device"),
        (
            (
                f"`{name}`",
                row.description,
                _schemes_listed(row),
                f"`{row.device}`" if row.device else "Always simulated",
            )
            for name, row in TARGETS.items()
        ),
    )


def _metrics() -> str:
    bounds = {"floor": "A minimum", "ceiling": "A maximum"}
    return _table(
        ("Metric", "What it is", "In a budget", "The output needs"),
        (
            (
                f"`{name}`",
                row.description,
                bounds[row.bound] if row.in_budget else "Only reported",
                row.needs,
            )
            for name, row in METRICS.items()
        ),
    )


def _data_formats() -> str:
    rows = ((row.label, row.description) for row in DATA_FORMATS.values())
    return _table(("Format", "Layout"), rows)


def _tasks() -> str:
    def budget(limits: Mapping[str, float], otherwise: str) -> str:
        return ", ".join(f"`{key}` {limit:g}" for key, limit in limits.items()) or otherwise

    return _table(
        ("Task", "What the model does", "Its figures", "Default for `auto`", "For a named scheme"),
        (
            (
                f"`{name}`",
                row.description,
                _listed(row.metrics or row.output_metrics),
                budget(row.default, f"`sqnr_db` {SCHEMES['auto'].default_sqnr_db:g}"),
                budget(row.collapse, f"`sqnr_db` {SCHEMES['int8'].default_sqnr_db:g}"),
            )
            for name, row in TASKS.items()
        ),
    )


def _devices() -> str:
    return _table(
        ("Device", "Runtime", "What to install"),
        ((f"`{name}`", row.description, row.needs or "Nothing") for name, row in DEVICES.items()),
    )


TABLES: Mapping[str, Callable[[], str]] = {
    "forms": _forms,
    "schemes": _schemes,
    "targets": _targets,
    "metrics": _metrics,
    "data-formats": _data_formats,
    "tasks": _tasks,
    "devices": _devices,
}
"""The tables that a page can hold, by the name in its section's start marker."""


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def _numbers(numbers: Numbers) -> str:
    if numbers.granularity is None:
        return f"{numbers.type}{numbers.bits}"
    return f"{numbers.bits}-bit, one scale per {numbers.granularity}"


def _schemes_listed(target: Target) -> str:
    schemes = schemes_of(target)
    lacking = [name for name in SCHEMES if name not in schemes]
    return f"All but {_listed(lacking)}" if len(lacking) < len(schemes) / 2 else _listed(schemes)


def _runs_between(row: Operator) -> bool:
    return row.channel_axis is None and (row.integer_kernel or row.backward)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m quantry.catalog.manual", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="the manual's folder, usually docs")
    folder = parser.parse_args().folder
    if folder is None:
        print(operators_page(), end="")
        return
    if not (folder / "operators.md").is_file():
        parser.error(f"{folder} is not the manual's folder, as it has no operators.md.")
    try:
        pages = stale_pages(folder)
    except ValueError as error:
        parser.error(str(error))
    for path, text in pages.items():
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path}")


if __name__ == "__main__":
    _main()
