"""The three kinds of job on local files, alike whether this process or a service does the work."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from quantry.catalog.admission import admit
from quantry.destinations import check_destinations, staged
from quantry.errors import InputError
from quantry.schemas.problem import explain
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import ProfileReport, Report
from quantry.schemas.task import OnProgress, Task, dump_of, external_data_of

PathLike = str | os.PathLike[str]
RecipeLike = Recipe | Mapping[str, Any] | None
Result = TypeVar("Result", Report, ProfileReport)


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
        report: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> Report:
        """Write a quantized `model` to `output`. A missed budget is a verdict, not an error."""
        task = Task(
            kind="quantize",
            recipe=as_recipe(recipe),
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
        report: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> ProfileReport:
        """Write the statistics of `model` on `data` to `output`, for `quantize` to reuse."""
        task = Task(
            kind="profile",
            recipe=as_recipe(recipe),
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
        report: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> Report:
        """Judge `candidate`, made by any tool, against the float `model`."""
        task = Task(
            kind="compare",
            recipe=as_recipe(recipe),
            model=Path(model),
            candidate=Path(candidate),
            dataset=Path(data),
        )
        return self._deliver(task, Report, report, progress)

    @abstractmethod
    def _run(self, task: Task, progress: OnProgress) -> Report | ProfileReport:
        """Do the work, writing `task.output` and its companions."""

    def _deliver(
        self, task: Task, expected: type[Result], report: PathLike | None, on: OnProgress | None
    ) -> Result:
        progress = on or (lambda stage, share: None)
        report_path = _optional(report)
        check_destinations(_outputs(task) + ([report_path] if report_path else []), _inputs(task))
        if task.output:
            with staged(task.output) as draft:
                result = self._run(task.model_copy(update={"output": draft}), progress)
        else:
            result = self._run(task, progress)
        assert isinstance(result, expected)
        if report_path:
            with staged(report_path) as draft:
                draft.write_text(result.model_dump_json(indent=2) + "\n", encoding="utf-8")
        return result


def _optional(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _outputs(task: Task) -> list[Path]:
    if task.output is None:
        return []
    if task.kind != "quantize" or task.output.is_dir():
        return [task.output]
    model = task.output.resolve()
    return [task.output, external_data_of(model), *([dump_of(model)] if task.recipe.dump else [])]


def _inputs(task: Task) -> list[Path]:
    from quantry.bundles import external_files

    models = [path for path in (task.model, task.candidate) if path]
    files = [*models, *(path for path in (task.dataset, task.evaluation, task.profile) if path)]
    for path in files:
        if not path.exists():
            raise InputError("file_not_found", f"There is no file {path}. Check the path.")
        if not os.access(path, os.R_OK):
            raise InputError("file_not_readable", f"Cannot read {path}. Check its permissions.")
        if not path.is_file() and not (path.is_dir() and path in (task.dataset, task.evaluation)):
            raise InputError("not_a_file", f"{path} is a folder or a pipe. Name a file.")
    return files + [file for model in models for file in external_files(model).values()]
