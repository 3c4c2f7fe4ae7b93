"""Each kind of job, alike whether this process or a service does the work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, TypeVar, Unpack

from pydantic import ValidationError

from quantry.api.destinations import check_destinations, save_text, staged, staged_folder
from quantry.api.sources import DataLike, ModelLike, PathLike, as_file
from quantry.errors import InputError
from quantry.schemas.admission import admit
from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.devices import parse_devices
from quantry.schemas.job import UPLOAD_FIELDS, Job
from quantry.schemas.partition import PartitionReport
from quantry.schemas.problem import explain
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import ProfileReport, Report
from quantry.schemas.task import (
    DEFAULT_SEEDS,
    MOST_SEEDS,
    AnyReport,
    JobKind,
    OnProgress,
    Task,
    dump_of,
    external_data_of,
)

RecipeLike = Recipe | Mapping[str, Any] | None
Tags = Sequence[str] | Mapping[str, str]
Result = TypeVar("Result", bound=AnyReport)


class Options(TypedDict, total=False):
    """The keywords that every kind of job takes. `Order` has their meanings and defaults."""

    report: PathLike | None
    progress: OnProgress | None
    name: str | None
    tags: Tags
    reuse: bool
    webhook: str | None
    on_job: Callable[[Job], None] | None


@dataclass(frozen=True)
class Order:
    """How a job is to be filed and followed. Only a service has a use for the last five."""

    report: PathLike | None = None
    """Where to write the JSON report."""
    progress: OnProgress | None = None
    name: str | None = None
    tags: Tags = ()
    reuse: bool = True
    webhook: str | None = None
    on_job: Callable[[Job], None] | None = None
    """Called when the service has accepted the job, and again when it has ended."""

    def tell(self, stage: str, share: float) -> None:
        if self.progress:
            self.progress(stage, share)


def as_recipe(recipe: RecipeLike) -> Recipe:
    try:
        return Recipe.model_validate(recipe or {})
    except ValidationError as error:
        message = f"The recipe is not valid. {explain(error.errors())}"
        raise InputError("invalid_recipe", message) from error


class Runner(ABC):
    """Checks the request and the paths, has the work done, and puts the results in place."""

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
        **options: Unpack[Options],
    ) -> Report:
        """Write a quantized `model` to `output`. A missed budget is a verdict, not an error."""
        task = _task("quantize", recipe, devices, output=output)
        admit(
            task.recipe,
            has_data=data is not None,
            has_evaluation=evaluation is not None,
            has_profile=profile is not None,
        )
        optional = {"dataset": data, "evaluation": evaluation, "profile": profile}
        given = {field: source for field, source in optional.items() if source is not None}
        return self._deliver(task, Report, options, model=model, **given)

    def profile(
        self,
        model: ModelLike,
        output: PathLike,
        *,
        data: DataLike,
        recipe: RecipeLike = None,
        devices: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> ProfileReport:
        """Write the statistics of `model` on `data` to `output`, for `quantize` to reuse."""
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
        **options: Unpack[Options],
    ) -> Report:
        """Judge `candidate`, made by any tool, against the float `model`."""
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
        **options: Unpack[Options],
    ) -> PartitionReport:
        """Group the nodes whose types are among `ops`. Runnable parts go to the folder `output`."""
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
        **options: Unpack[Options],
    ) -> ConformanceReport:
        """Test devices on random graphs. The bundles of failures go to the folder `output`."""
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
    def _run(self, task: Task, order: Order) -> AnyReport:
        """Do the work, writing `task.output` and its companions, or into `task.folder`."""

    def _deliver(
        self, task: Task, expected: type[Result], options: Options, **sources: Any
    ) -> Result:
        order = Order(**options)
        reports = [] if order.report is None else [Path(order.report)]
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="quantry-")))
            paths = {
                field: as_file(UPLOAD_FIELDS[field], source, scratch / field)
                for field, source in sources.items()
            }
            inputs = [*paths.values(), *_weights(paths)]
            check_destinations(_outputs(task) + reports, inputs)
            if task.output:
                paths["output"] = stack.enter_context(staged(task.output))
            if task.folder:
                paths["folder"] = stack.enter_context(staged_folder(task.folder, reports, inputs))
            result = self._run(task.model_copy(update=paths), order)
        assert isinstance(result, expected)
        for path in reports:
            save_report(result, path)
        return result


def save_report(report: AnyReport, path: Path) -> None:
    save_text(report.model_dump_json(indent=2, warnings=False) + "\n", path)


def as_names(names: Sequence[str]) -> list[str]:
    """A string is one name, not a sequence of letters."""
    return [names] if isinstance(names, str) else list(names)


def model_files(output: Path, *, dump: bool) -> list[Path]:
    """All that `quantize` may write for one output."""
    if output.is_dir():
        return [output]
    model = output.resolve()
    return [output, external_data_of(model), *([dump_of(model)] if dump else [])]


def _task(
    kind: JobKind, recipe: RecipeLike, devices: Sequence[str], output: PathLike | None = None
) -> Task:
    return Task(
        kind=kind,
        recipe=as_recipe(recipe),
        devices=[*parse_devices(devices)],
        output=None if output is None else Path(output),
    )


def _outputs(task: Task) -> list[Path]:
    if task.output and task.kind == "quantize":
        return model_files(task.output, dump=bool(task.recipe.dump))
    return [task.output] if task.output else []


def _weights(paths: Mapping[str, Path]) -> list[Path]:
    """The external data of the models among a job's inputs."""
    from quantry.files.bundles import external_files

    models = (path for field, path in paths.items() if UPLOAD_FIELDS[field] == "model")
    return [file for model in models for file in external_files(model).values()]
