"""`quantize`, `profile` and `compare`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from quantry.cli.options import DATA_HELP, BudgetLimits, RecipeFile, ReportFile, Url, build_recipe
from quantry.cli.summary import print_summary
from quantry.cli.terminal import progress_bar, say
from quantry.destinations import check_destinations
from quantry.lifetime import prompt_interrupts
from quantry.local import Local
from quantry.runner import Runner
from quantry.schemas.recipe import Goal, Scheme, TargetName
from quantry.schemas.report import ProfileReport, Report

MISSED_BUDGET = 1

FloatModel = Annotated[Path, Argument(help="The float model: an .onnx file, or a zip of one.")]


def quantize(
    model: FloatModel,
    output: Annotated[Path, Option("--output", "-o", help="Where to write the quantized model.")],
    data: Annotated[Path | None, Option(help=DATA_HELP)] = None,
    evaluation: Annotated[
        Path | None,
        Option("--eval", help="Samples for the verdict. By default part of --data is held out."),
    ] = None,
    profile: Annotated[
        Path | None, Option(help="A saved profile, used instead of calibrating again.")
    ] = None,
    scheme: Annotated[Scheme | None, Option(help="By default auto, which searches.")] = None,
    target: Annotated[TargetName | None, Option(help="Where it will run. By default cpu.")] = None,
    goal: Annotated[Goal | None, Option(help="What auto minimises. By default latency.")] = None,
    budget: BudgetLimits = None,
    dump: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Save these tensors as OUT.tensors.npz; may be repeated."),
    ] = None,
    recipe_file: RecipeFile = None,
    report: ReportFile = None,
    url: Url = None,
) -> None:
    """Quantize a model, and verify it against the float one."""
    recipe = build_recipe(recipe_file, budget, scheme=scheme, target=target, goal=goal, dump=dump)
    _spare(recipe_file, output, report)
    with _runner(url) as runner, progress_bar() as progress:
        result = runner.quantize(
            model,
            output,
            data=data,
            evaluation=evaluation,
            profile=profile,
            recipe=recipe,
            report=report,
            progress=progress,
        )
    conclude(result, output, report)


def profile(
    model: FloatModel,
    data: Annotated[Path, Option(help=DATA_HELP)],
    output: Annotated[Path, Option("--output", "-o", help="Where to write the profile.")],
    recipe_file: RecipeFile = None,
    report: ReportFile = None,
    url: Url = None,
) -> None:
    """Record a model's statistics, for `quantize --profile` to use."""
    recipe = build_recipe(recipe_file)
    _spare(recipe_file, output, report)
    with _runner(url) as runner, progress_bar() as progress:
        result = runner.profile(
            model, output, data=data, recipe=recipe, report=report, progress=progress
        )
    conclude(result, output, report)


def compare(
    model: FloatModel,
    candidate: Annotated[Path, Argument(help="The model to judge, made by any tool.")],
    data: Annotated[Path, Option(help=DATA_HELP)],
    budget: BudgetLimits = None,
    recipe_file: RecipeFile = None,
    report: ReportFile = None,
    url: Url = None,
) -> None:
    """Judge any quantized model against the float one."""
    recipe = build_recipe(recipe_file, budget)
    _spare(recipe_file, report)
    with _runner(url) as runner, progress_bar() as progress:
        result = runner.compare(
            model, candidate, data=data, recipe=recipe, report=report, progress=progress
        )
    conclude(result, report)


def conclude(result: Report | ProfileReport, *written: Path | None) -> None:
    """Print what came of a job, and exit as its verdict says."""
    print_summary(result)
    for path in filter(None, written):
        say(f"Wrote {path}")
    if isinstance(result, Report) and result.verdict == "failed":
        raise Exit(MISSED_BUDGET)


def _spare(recipe_file: Path | None, *outputs: Path | None) -> None:
    """The recipe's file is the one input that a runner does not know of."""
    if recipe_file:
        check_destinations([path for path in outputs if path], [recipe_file])


@contextmanager
def _runner(url: str | None) -> Iterator[Runner]:
    if not url:
        with prompt_interrupts():
            yield Local()
        return
    from quantry.client import Client

    with Client(url) as client:
        yield client
