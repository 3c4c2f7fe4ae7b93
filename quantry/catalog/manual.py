"""The operator table as a page: `python -m quantry.catalog.manual > docs/operators.md`."""

from quantry.catalog.operators import OPERATORS, Operator

_INTRODUCTION = """\
# Operators

An operator that is not listed stays in float, and the report says so. On target `qnn`, which has no
float, every operator is wrapped. This page is generated from the operator table by
`python -m quantry.catalog.manual`.
"""
_BETWEEN = """\
These compute on calibrated integers where they lie between calibrated layers, or where a rule asks.
`TopK` also does under `int8-static`; its indices stay exact integers. `Resize` does only with
`nearest`. `Relu` and `Clip` vanish into the range of the operator before them.
"""
_RANGES = {
    "observed": "its own, from the profile",
    "input": "its input's",
    "shared": "its own, handed back to its inputs",
}


def operators_page() -> str:
    weighted = [
        f"| {name} | {_listed(row.forms)} |" for name, row in OPERATORS.items() if row.forms
    ]
    others = [_row(name, row) for name, row in OPERATORS.items() if _runs_between(row)]
    return "\n".join(
        [
            _INTRODUCTION,
            "## With weights\n\n| Operator | [Forms](recipes.md#forms) |\n|---|---|",
            *weighted,
            f"\n## Between layers\n\n{_BETWEEN}",
            "| Operator | Range of its output | Absorbs |\n|---|---|---|",
            *others,
            "",
        ]
    )


def _runs_between(row: Operator) -> bool:
    return row.channel_axis is None and (row.integer_kernel or row.backward)


def _row(name: str, row: Operator) -> str:
    return f"| {name} | {_RANGES[row.range]} | {', '.join(row.absorbs)} |"


def _listed(forms: tuple[str, ...]) -> str:
    return ", ".join(f"`{form}`" for form in forms)


if __name__ == "__main__":
    print(operators_page(), end="")
