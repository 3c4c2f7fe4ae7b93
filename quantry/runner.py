"""Each kind of job on local files, alike whether this process or a service does the work."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from quantry.catalog.admission import admit
from quantry.destinations import check_destinations, staged, staged_folder
from quantry.errors import InputError
from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.devices import parse_devices
from quantry.schemas.partition import PartitionReport
from quantry.schemas.problem import explain
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import ProfileReport, Report
from quantry.schemas.task import (
    DEFAULT_SEEDS,
    MOST_SEEDS,
    AnyReport,
    OnProgress,
    Task,
    dump_of,
    external_data_of,
)

PathLike = str | os.PathLike[str]
RecipeLike = Recipe | Mapping[str, Any] | None
Result = TypeVar("Result", bound=AnyReport)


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
        model: PathLike,
        output: PathLike,
        *,
        data: PathLike | None = None,
        evaluation: PathLike | None = None,
        profile: PathLike | None = None,
        recipe: RecipeLike = None,
        devices: Sequence[str] = (),
        report: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> Report:
        """Write a quantized `model` to `output`. A missed budget is a verdict, not an error."""
        task = Task(
            kind="quantize",
            recipe=as_recipe(recipe),
            devices=[*parse_devices(devices)],
            model=Path(model),
            dataset=_optional(data),
            evaluation=_optional(evaluation),
            profile=_optional(profile),
            output=Path(output),
        )
        admit(
            task.recipe,
            has_data=data is not None,
            has_evaluation=evaluation is not None,
            has_profile=profile is not None,
        )
        return self._deliver(task, Report, report, progress)

    def profile(
        self,
        model: PathLike,
        output: PathLike,
        *,
        data: PathLike,
        recipe: RecipeLike = None,
        devices: Sequence[str] = (),
        report: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> ProfileReport:
        """Write the statistics of `model` on `data` to `output`, for `quantize` to reuse."""
        task = Task(
            kind="profile",
            recipe=as_recipe(recipe),
            devices=[*parse_devices(devices)],
            model=Path(model),
            dataset=Path(data),
            output=Path(output),
        )
        return self._deliver(task, ProfileReport, report, progress)

    def compare(
        self,
        model: PathLike,
        candidate: PathLike,
        *,
        data: PathLike,
        recipe: RecipeLike = None,
        devices: Sequence[str] = (),
        report: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> Report:
        """Judge `candidate`, made by any tool, against the float `model`."""
        task = Task(
            kind="compare",
            recipe=as_recipe(recipe),
            devices=[*parse_devices(devices)],
            model=Path(model),
            candidate=Path(candidate),
            dataset=Path(data),
        )
        return self._deliver(task, Report, report, progress)

    def partition(
        self,
        model: PathLike,
        output: PathLike | None = None,
        *,
        ops: Sequence[str],
        ends: Sequence[str] = (),
        runnable: bool = False,
        report: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> PartitionReport:
        """Group the nodes whose types are among `ops`. Runnable parts go to the folder `output`."""
        if not ops:
            raise InputError("no_operators", "Name at least one operator type, such as Conv.")
        if output is not None and not runnable:
            message = "Only runnable parts can be saved as models. Add --runnable."
            raise InputError("not_runnable", message)
        task = Task(
            kind="partition",
            model=Path(model),
            ops=_names(ops),
            ends=_names(ends),
            runnable=runnable,
            folder=_optional(output),
        )
        return self._deliver(task, PartitionReport, report, progress)

    def conformance(
        self,
        output: PathLike | None = None,
        *,
        seeds: int = DEFAULT_SEEDS,
        devices: Sequence[str] = (),
        dump_all: bool = False,
        report: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> ConformanceReport:
        """Test devices on random graphs. The bundles of failures go to the folder `output`."""
        if not 1 <= seeds <= MOST_SEEDS:
            raise InputError("invalid_seeds", f"Give 1 to {MOST_SEEDS:,} seeds, not {seeds}.")
        task = Task(
            kind="conformance",
            seeds=seeds,
            devices=[*parse_devices(devices)],
            dump_all=dump_all,
            folder=_optional(output),
        )
        return self._deliver(task, ConformanceReport, report, progress)

    @abstractmethod
    def _run(self, task: Task, progress: OnProgress) -> AnyReport:
        """Do the work, writing `task.output` and its companions, or into `task.folder`."""

    def _deliver(
        self, task: Task, expected: type[Result], report: PathLike | None, on: OnProgress | None
    ) -> Result:
        progress = on or (lambda stage, share: None)
        inputs, reports = _inputs(task), [] if report is None else [Path(report)]
        check_destinations(_outputs(task) + reports, inputs)
        with ExitStack() as stack:
            drafts = {}
            if task.output:
                drafts["output"] = stack.enter_context(staged(task.output))
            if task.folder:
                drafts["folder"] = stack.enter_context(staged_folder(task.folder, reports, inputs))
            result = self._run(task.model_copy(update=drafts), progress)
        assert isinstance(result, expected)
        for path in reports:
            save_report(result, path)
        return result


def save_report(report: AnyReport, path: Path) -> None:
    with staged(path) as draft:
        draft.write_text(report.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _names(names: Sequence[str]) -> list[str]:
    """A string is one name, not a sequence of letters."""
    return [names] if isinstance(names, str) else list(names)


def _optional(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _outputs(task: Task) -> list[Path]:
    if task.output is None:
        return []
    if task.kind != "quantize" or task.output.is_dir():
        return [task.output]
    model = task.output.resolve()
    return [task.output, external_data_of(model), *([dump_of(model)] if task.recipe.dump else [])]


def check_source(path: Path, *, may_be_folder: bool = False) -> None:
    if not path.exists():
        raise InputError("file_not_found", f"There is no file {path}. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError("file_not_readable", f"Cannot read {path}. Check its permissions.")
    if not path.is_file() and not (path.is_dir() and may_be_folder):
        raise InputError("not_a_file", f"{path} is a folder or a pipe. Name a file.")


def _inputs(task: Task) -> list[Path]:
    from quantry.bundles import external_files

    models = [path for path in (task.model, task.candidate) if path]
    files = [*models, *(path for path in (task.dataset, task.evaluation, task.profile) if path)]
    for path in files:
        check_source(path, may_be_folder=path in (task.dataset, task.evaluation))
    return files + [file for model in models for file in external_files(model).values()]
