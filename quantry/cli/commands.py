"""A command for each kind of job."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from quantry.api.destinations import check_destinations
from quantry.api.job_files import model_files
from quantry.api.local import replay
from quantry.catalog.schemes import Scheme
from quantry.catalog.targets import TargetName
from quantry.catalog.tasks import TaskName
from quantry.cli.options import (
    DATA_HELP,
    BudgetLimits,
    Devices,
    RecipeChanges,
    RecipeFile,
    ReportFile,
    Strict,
    build_recipe,
    split_commas,
    with_groups,
)
from quantry.cli.pipeline_options import CommandFiles, PipelineOptions
from quantry.cli.service_options import ServiceOptions
from quantry.cli.summary import conclude
from quantry.cli.terminal import say
from quantry.hosting.lifetime import prompt_interrupts
from quantry.schemas.recipe import Goal
from quantry.schemas.report import Report
from quantry.schemas.task import DEFAULT_SEEDS

FloatModel = Annotated[
    Path, Argument(help="The float model: its folder, an .onnx file, an archive, or hf://ORG/NAME.")
]
TaskOption = Annotated[
    TaskName | None, Option("--task", help="What the model does. By default its folder says.")
]
Data = Annotated[Path, Option(help=DATA_HELP)]


@with_groups
def quantize(
    model: FloatModel,
    output: Annotated[
        Path, Option("--output", "-o", help="Where to write the quantized model, or its folder.")
    ],
    pipeline: PipelineOptions,
    service: ServiceOptions,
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
    runtime_version: Annotated[
        str | None,
        Option(metavar="VERSION", help="The oldest ONNX Runtime that must load it, such as 1.18."),
    ] = None,
    goal: Annotated[Goal | None, Option(help="What auto minimises. By default latency.")] = None,
    max_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="Find the most accurate model under this size, such as 100MB."),
    ] = None,
    budget: BudgetLimits = None,
    strict: Strict = False,
    task: TaskOption = None,
    check: Annotated[
        str | None,
        Option(
            metavar="COMMAND",
            help="Your own evaluation, with {model} for the result's path. If it fails, more "
            "accurate models are tried.",
        ),
    ] = None,
    dump: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Save these tensors as OUT.tensors.npz; may be repeated."),
    ] = None,
    devices: Devices = None,
    recipe_file: RecipeFile = None,
    report: ReportFile = None,
    changes: RecipeChanges = None,
) -> None:
    """Quantize a model, and verify it against the float one."""

    def work() -> Report:
        overrides = {"scheme": scheme, "target": target, "goal": goal, "dump": dump}
        overrides |= {"max_size": max_size, "runtime_version": runtime_version}
        recipe = build_recipe(recipe_file, budget, changes, strict=strict, task=task, **overrides)
        with service.open(report) as (runner, options):
            return runner.quantize(
                model,
                output,
                data=data,
                evaluation=evaluation,
                profile=profile,
                recipe=recipe,
                devices=devices or (),
                check=check,
                **options,
            )

    is_folder = output.is_dir() and not model.name.endswith(".onnx")  # the runner checks that
    outputs = [*([] if is_folder else model_files(output, dump=bool(dump))), report]
    files = CommandFiles([model], [data, evaluation, profile, recipe_file], outputs)
    result = pipeline.run(service.name or model.name, files, work)
    conclude(result, output, report, *pipeline.destinations.values())


@with_groups
def profile(
    model: FloatModel,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="Where to write the profile.")],
    service: ServiceOptions,
    devices: Devices = None,
    recipe_file: RecipeFile = None,
    report: ReportFile = None,
    changes: RecipeChanges = None,
) -> None:
    """Record a model's statistics, for `quantize --profile` to use."""
    recipe = build_recipe(recipe_file, changes=changes)
    if recipe_file:  # the one input that a runner does not know of
        check_destinations([output, report] if report else [output], [recipe_file])
    with service.open(report) as (runner, options):
        result = runner.profile(
            model, output, data=data, recipe=recipe, devices=devices or (), **options
        )
    conclude(result, output, report)


@with_groups
def compare(
    model: FloatModel,
    candidate: Annotated[Path, Argument(help="The model to judge, made by any tool.")],
    data: Data,
    pipeline: PipelineOptions,
    service: ServiceOptions,
    budget: BudgetLimits = None,
    strict: Strict = False,
    task: TaskOption = None,
    devices: Devices = None,
    recipe_file: RecipeFile = None,
    report: ReportFile = None,
    changes: RecipeChanges = None,
) -> None:
    """Judge any quantized model against the float one."""

    def work() -> Report:
        recipe = build_recipe(recipe_file, budget, changes, strict=strict, task=task)
        with service.open(report) as (runner, options):
            return runner.compare(
                model, candidate, data=data, recipe=recipe, devices=devices or (), **options
            )

    files = CommandFiles([model, candidate], [data, recipe_file], [report])
    result = pipeline.run(service.name or candidate.name, files, work)
    conclude(result, report, *pipeline.destinations.values())


@with_groups
def partition(
    model: Annotated[Path, Argument(help="Any model: an .onnx file, or a zip of one.")],
    ops: Annotated[list[str], Option(metavar="OP,...", help="The allowed operator types.")],
    service: ServiceOptions,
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
) -> None:
    """Find the connected groups of nodes whose operators are allowed."""
    with service.open(report) as (runner, options):
        result = runner.partition(
            model,
            output,
            ops=split_commas(ops),
            ends=split_commas(ends),
            runnable=runnable,
            **options,
        )
    conclude(result, output if result.parts else None, report)
    if result.parts and not output:
        say("To keep the parts as models, add -o FOLDER.")


@with_groups
def conformance(
    service: ServiceOptions,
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
) -> None:
    """Test devices on graphs whose right results are known."""
    if bundle:
        if service.url:
            say("A replay runs on this machine, not on the service.")
        with prompt_interrupts():
            replayed = replay(bundle, devices=devices or (), report=report)
        conclude(replayed, report)
        return
    with service.open(report) as (runner, options):
        result = runner.conformance(
            output, seeds=seeds, devices=devices or (), dump_all=dump_all, **options
        )
    if result.bundles:
        first = shlex.quote(str(output / result.bundles[0]))
        say(f"Bundles are in {output}. To run one again: `quantry conformance --replay {first}`")
    conclude(result, report)
