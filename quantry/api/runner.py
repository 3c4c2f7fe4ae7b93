"""A method for each kind of job, the same whether this process or a service does the work."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, Unpack

from pydantic import ValidationError

from quantry.api.destinations import (
    save_text,
    staged,
    staged_folder,
)
from quantry.api.job_files import check_outputs, weight_files
from quantry.api.job_options import JobKeywords, JobOptions
from quantry.api.own_check import Check, check_is_usable, run_checked
from quantry.api.sources import DataLike, ModelLike, PathLike, as_file, check_source
from quantry.errors import InputError
from quantry.schemas.admission import admit
from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.devices import parse_devices
from quantry.schemas.job import UPLOAD_FIELDS
from quantry.schemas.partition import PartitionReport
from quantry.schemas.problem import explain
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import ProfileReport, Report
from quantry.schemas.task import (
    DEFAULT_SEEDS,
    MOST_SEEDS,
    AnyReport,
    JobKind,
    Task,
)

RecipeLike = Recipe | Mapping[str, Any] | None
KindOfReport = TypeVar("KindOfReport", bound=AnyReport)


def as_recipe(recipe: RecipeLike) -> Recipe:
    """Validate a recipe or a dict of its fields. Raises `InputError` if it is not valid."""
    try:
        return Recipe.model_validate(recipe or {})
    except ValidationError as error:
        message = f"The recipe is not valid. {explain(error.errors())}"
        raise InputError("invalid_recipe", message) from error


class JobRunner(ABC):
    """The five kinds of job: each checks its request, has it run, and saves the results."""

    def quantize(
        self,
        model: ModelLike,
        output: PathLike,
        *,
        data: "DataLike | None" = None,
        evaluation: "DataLike | None" = None,
        profile: PathLike | None = None,
        recipe: RecipeLike = None,
        devices: Sequence[str] = (),
        check: Check | None = None,
        **options: Unpack[JobKeywords],
    ) -> Report:
        """Quantize a model, save it, and judge it on samples that quantization did not see.

        Args:
            model: The float model: the path of its folder, of an .onnx file or of an archive, a
                name such as `hf://ORG/NAME`, or an `onnx.ModelProto`.
            output: Where to write the quantized model, or its folder. The external data of a lone
                model goes to `OUTPUT.data`.
            data: Samples to calibrate on: the path of a dataset or of raw data, an array, a dict
                of arrays by input name, or an iterable of samples. Some schemes work without any.
            evaluation: Samples for the verdict. By default part of `data` is held out.
            profile: The path of a saved profile, which is used instead of calibrating again.
            recipe: A `Recipe`, or a dict of its fields, such as `{"scheme": "int8"}`. With
                `"strict": True`, a limit holds only if its whole 95% interval is within it.
            devices: The devices to run on, such as `cpu`. By default the target's own, or `cpu`.
            check: Your own evaluation, which runs in this process: a function of the result's path
                that returns False or fails an assertion, or a shell command with `{model}` in it.
                If it refuses the result, scheme `auto` tries more accurate ones.
            **options: `report` is a path for the JSON report, and `progress` is called with a
                stage and the share done. A service also takes `name`, `tags`, `reuse`, `webhook`
                and `on_job`, which the docstring of `quantry.Client` explains.

        Returns:
            The report. A missed budget is the verdict `failed`, and the model is still written.

        Raises:
            InputError: The model, the data, the recipe or a path cannot be used.
            QuantryError: Anything else went wrong. `quantry.Client` lists the errors of a service.
        """
        task = _task("quantize", recipe, devices, output=output)
        admit(
            task.recipe,
            has_data=data is not None,
            has_evaluation=evaluation is not None,
            has_profile=profile is not None,
        )
        optional = {"dataset": data, "evaluation": evaluation, "profile": profile}
        given = {field: source for field, source in optional.items() if source is not None}
        if check is not None:
            check_is_usable(check)
        return self._deliver(task, Report, options, check, model=model, **given)

    def profile(
        self,
        model: ModelLike,
        output: PathLike,
        *,
        data: DataLike,
        recipe: RecipeLike = None,
        devices: Sequence[str] = (),
        **options: Unpack[JobKeywords],
    ) -> ProfileReport:
        """Measure the ranges of a model's tensors on some data, and save them for `quantize`.

        Args:
            model: The float model: the path of an .onnx file or of a zip, or an `onnx.ModelProto`.
            output: Where to write the profile.
            data: Samples to calibrate on, in any form that `quantize` takes.
            recipe: A `Recipe`, or a dict of its fields. Its `inputs` say how to prepare the data.
            devices: The devices to run on, such as `cpu`. By default the target's own, or `cpu`.
            **options: `report` is a path for the JSON report, and `progress` is called with a
                stage and the share done. A service also takes `name`, `tags`, `reuse`, `webhook`
                and `on_job`, which the docstring of `quantry.Client` explains.

        Returns:
            A short report, which counts the tensors and the samples.

        Raises:
            InputError: The model, the data, the recipe or a path cannot be used.
            QuantryError: Anything else went wrong. `quantry.Client` lists the errors of a service.
        """
        task = _task("profile", recipe, devices, output=output)
        return self._deliver(task, ProfileReport, options, model=model, dataset=data)

    def compare(
        self,
        model: ModelLike,
        candidate: ModelLike,
        *,
        data: DataLike,
        recipe: RecipeLike = None,
        devices: Sequence[str] = (),
        **options: Unpack[JobKeywords],
    ) -> Report:
        """Judge a quantized model, made by any tool, against the float model.

        Args:
            model: The float model, in any form that `quantize` takes.
            candidate: The model to judge, given in the same way.
            data: Samples to judge on, in any form that `quantize` takes.
            recipe: A `Recipe`, or a dict of its fields. Its `budget`, `outputs` and `strict` say
                how to judge.
            devices: The devices to run on, such as `cpu`. By default the target's own, or `cpu`.
            **options: `report` is a path for the JSON report, and `progress` is called with a
                stage and the share done. A service also takes `name`, `tags`, `reuse`, `webhook`
                and `on_job`, which the docstring of `quantry.Client` explains.

        Returns:
            The same report that `quantize` gives. A missed budget is the verdict `failed`.

        Raises:
            InputError: A model, the data, the recipe or a path cannot be used.
            QuantryError: Anything else went wrong. `quantry.Client` lists the errors of a service.
        """
        task = _task("compare", recipe, devices)
        return self._deliver(task, Report, options, model=model, candidate=candidate, dataset=data)

    def partition(
        self,
        model: ModelLike,
        output: PathLike | None = None,
        *,
        ops: Sequence[str],
        ends: Sequence[str] = (),
        runnable: bool = False,
        **options: Unpack[JobKeywords],
    ) -> PartitionReport:
        """Find the connected groups of a model's nodes whose operator types are allowed.

        Args:
            model: Any model: the path of an .onnx file or of a zip, or an `onnx.ModelProto`.
            output: A folder in which to save each part as a model. It needs `runnable`.
            ops: The allowed operator types, such as `["Conv", "Relu"]`.
            ends: Tensors that must be outputs of their group, as the model's own outputs are.
            runnable: Split the groups until each one can run as a single unit.
            **options: `report` is a path for the JSON report, and `progress` is called with a
                stage and the share done. A service also takes `name`, `tags`, `reuse`, `webhook`
                and `on_job`, which the docstring of `quantry.Client` explains.

        Returns:
            A report with the nodes, the inputs and the outputs of each group.

        Raises:
            InputError: The model, an operator type, a tensor's name or a path cannot be used.
            QuantryError: Anything else went wrong. `quantry.Client` lists the errors of a service.
        """
        if isinstance(model, str | Path):
            check_source(Path(model))
        if not ops:
            raise InputError("no_operators", "Name at least one operator type, such as Conv.")
        if output is not None and not runnable:
            message = "Only runnable parts can be saved as models. Add --runnable."
            raise InputError("not_runnable", message)
        task = Task(
            kind="partition",
            ops=as_names(ops),
            ends=as_names(ends),
            runnable=runnable,
            folder=None if output is None else Path(output),
        )
        return self._deliver(task, PartitionReport, options, model=model)

    def conformance(
        self,
        output: PathLike | None = None,
        *,
        seeds: int = DEFAULT_SEEDS,
        devices: Sequence[str] = (),
        dump_all: bool = False,
        **options: Unpack[JobKeywords],
    ) -> ConformanceReport:
        """Test devices on random quantized graphs whose right results are known.

        Args:
            output: A folder for the bundles, each of which reproduces one failure.
            seeds: How many random graphs of each kind to make.
            devices: The devices to test. By default all that are installed.
            dump_all: Make a bundle of every graph, whether or not it failed.
            **options: `report` is a path for the JSON report, and `progress` is called with a
                stage and the share done. A service also takes `name`, `tags`, `reuse`, `webhook`
                and `on_job`, which the docstring of `quantry.Client` explains.

        Returns:
            A report with a verdict, and the graphs that each device passed, failed and skipped.

        Raises:
            InputError: The number of seeds, a device's name or a path cannot be used.
            QuantryError: Anything else went wrong. `quantry.Client` lists the errors of a service.
        """
        if not 1 <= seeds <= MOST_SEEDS:
            raise InputError("invalid_seeds", f"Give 1 to {MOST_SEEDS:,} seeds, not {seeds}.")
        task = Task(
            kind="conformance",
            seeds=seeds,
            devices=[*parse_devices(devices)],
            dump_all=dump_all,
            folder=None if output is None else Path(output),
        )
        return self._deliver(task, ConformanceReport, options)

    @abstractmethod
    def _run(self, task: Task, options: JobOptions) -> AnyReport:
        """Do the work, writing `task.output` and its companions, or into `task.folder`."""

    def _deliver(
        self,
        task: Task,
        expected: type[KindOfReport],
        keywords: JobKeywords,
        check: Check | None = None,
        **sources: Any,
    ) -> KindOfReport:
        """Run the task on files, and save its report."""
        options = JobOptions(**keywords)
        reports = [] if options.report is None else [Path(options.report)]
        with TemporaryDirectory(prefix="quantry-") as scratch:
            paths = {
                field: as_file(UPLOAD_FIELDS[field], source, Path(scratch, field))
                for field, source in sources.items()
            }
            task, inputs = task.model_copy(update=paths), [*paths.values(), *weight_files(paths)]
            check_outputs(task, reports, inputs)

            def attempt(recipe: Recipe) -> Any:
                changed = (
                    task if recipe is task.recipe else task.model_copy(update={"recipe": recipe})
                )
                return self._run_staged(changed, options, reports, inputs)

            if check and task.output:
                result = run_checked(attempt, task.recipe, check, task.output)
            else:
                result = attempt(task.recipe)
        assert isinstance(result, expected)
        for path in reports:
            save_report(result, path)
        return result

    def _run_staged(
        self, task: Task, options: JobOptions, reports: Sequence[Path], inputs: Sequence[Path]
    ) -> AnyReport:
        """Run the task, and move its results into place only once it has succeeded."""
        from quantry.api.folder_results import reshape

        with ExitStack() as stack:
            drafts = {}
            if task.output:
                drafts["output"] = stack.enter_context(staged(task.output))
            if task.folder:
                drafts["folder"] = stack.enter_context(staged_folder(task.folder, reports, inputs))
            result = self._run(task.model_copy(update=drafts), options)
            if task.output and not task.output.is_dir():
                reshape(drafts["output"])
        return result


def save_report(report: AnyReport, path: Path) -> None:
    """Write a report as JSON, replacing the file in one step."""
    save_text(report.model_dump_json(indent=2, warnings=False) + "\n", path)


def as_names(names: Sequence[str]) -> list[str]:
    """Make a list of names, taking a lone string as one name and not as its letters."""
    return [names] if isinstance(names, str) else list(names)


def _task(
    kind: JobKind, recipe: RecipeLike, devices: Sequence[str], output: PathLike | None = None
) -> Task:
    return Task(
        kind=kind,
        recipe=as_recipe(recipe),
        devices=[*parse_devices(devices)],
        output=None if output is None else Path(output),
    )
