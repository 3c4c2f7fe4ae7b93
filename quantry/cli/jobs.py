"""A command for each kind of job."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from quantry.cli.failures import FAILED_VERDICT
from quantry.cli.options import (
    DATA_HELP,
    BudgetLimits,
    Devices,
    RecipeFile,
    ReportFile,
    Url,
    build_recipe,
    split_commas,
)
from quantry.cli.summary import print_summary
from quantry.cli.terminal import progress_bar, say
from quantry.destinations import check_destinations
from quantry.lifetime import prompt_interrupts
from quantry.local import Local, replay
from quantry.runner import Runner
from quantry.schemas.recipe import Goal, Scheme, TargetName
from quantry.schemas.task import DEFAULT_SEEDS, AnyReport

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
    devices: Devices = None,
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
            devices=devices or (),
            report=report,
            progress=progress,
        )
    conclude(result, output, report)


def profile(
    model: FloatModel,
    data: Annotated[Path, Option(help=DATA_HELP)],
    output: Annotated[Path, Option("--output", "-o", help="Where to write the profile.")],
    devices: Devices = None,
    recipe_file: RecipeFile = None,
    report: ReportFile = None,
    url: Url = None,
) -> None:
    """Record a model's statistics, for `quantize --profile` to use."""
    recipe = build_recipe(recipe_file)
    _spare(recipe_file, output, report)
    with _runner(url) as runner, progress_bar() as progress:
        result = runner.profile(
            model,
            output,
            data=data,
            recipe=recipe,
            devices=devices or (),
            report=report,
            progress=progress,
        )
    conclude(result, output, report)


def compare(
    model: FloatModel,
    candidate: Annotated[Path, Argument(help="The model to judge, made by any tool.")],
    data: Annotated[Path, Option(help=DATA_HELP)],
    budget: BudgetLimits = None,
    devices: Devices = None,
    recipe_file: RecipeFile = None,
    report: ReportFile = None,
    url: Url = None,
) -> None:
    """Judge any quantized model against the float one."""
    recipe = build_recipe(recipe_file, budget)
    _spare(recipe_file, report)
    with _runner(url) as runner, progress_bar() as progress:
        result = runner.compare(
            model,
            candidate,
            data=data,
            recipe=recipe,
            devices=devices or (),
            report=report,
            progress=progress,
        )
    conclude(result, report)


def partition(
    model: Annotated[Path, Argument(help="Any model: an .onnx file, or a zip of one.")],
    ops: Annotated[list[str], Option(metavar="OP,...", help="The allowed operator types.")],
    ends: Annotated[
        list[str] | None,
        Option(metavar="TENSOR,...", help="Tensors that must be outputs, as the model's own are."),
    ] = None,
    runnable: Annotated[
        bool, Option("--runnable", help="Split the groups until each can run as one unit.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for the runnable parts, as models.")
    ] = None,
    report: ReportFile = None,
    url: Url = None,
) -> None:
    """Find the connected groups of nodes whose operators are allowed."""
    with _runner(url) as runner, progress_bar() as progress:
        result = runner.partition(
            model,
            output,
            ops=split_commas(ops),
            ends=split_commas(ends),
            runnable=runnable,
            report=report,
            progress=progress,
        )
    conclude(result, output if result.parts else None, report)
    if result.parts and not output:
        say("To keep the parts as models, add -o FOLDER.")


def conformance(
    seeds: Annotated[int, Option(help="How many random graphs of each kind.")] = DEFAULT_SEEDS,
    devices: Annotated[
        list[str] | None,
        Option("--device", help="One to test; may be repeated. By default all that there are."),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", help="A folder for the bundles, made if there are any.")
    ] = Path("quantry-bundles"),
    dump_all: Annotated[
        bool, Option("--dump-all", help="Make a bundle of each graph, failed or not.")
    ] = False,
    bundle: Annotated[
        Path | None, Option("--replay", help="Run only this bundle's graph, in this process.")
    ] = None,
    report: ReportFile = None,
    url: Url = None,
) -> None:
    """Test devices on graphs whose right results are known."""
    if bundle:
        if url:
            say("A replay runs on this machine, not on the service.")
        with prompt_interrupts():
            replayed = replay(bundle, devices=devices or (), report=report)
        conclude(replayed, report)
        return
    with _runner(url) as runner, progress_bar() as progress:
        result = runner.conformance(
            output,
            seeds=seeds,
            devices=devices or (),
            dump_all=dump_all,
            report=report,
            progress=progress,
        )
    if result.bundles:
        say(f"Bundles are in {output}. To run one again: quantry conformance --replay BUNDLE")
    conclude(result, report)


def conclude(result: AnyReport, *written: Path | None) -> None:
    """Print what came of a job, and exit as its verdict says."""
    print_summary(result)
    for path in filter(None, written):
        say(f"Wrote {path}")
    if getattr(result, "verdict", None) == "failed":
        raise Exit(FAILED_VERDICT)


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
