"""The options of `quantize` and `compare` for CI: reports in other formats, and a baseline."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Option

from quantry.api.destinations import check_destinations, save_text
from quantry.cli.options import key_values, read_object
from quantry.errors import InputError, QuantryError
from quantry.reports.baseline import Tolerances, changes_since
from quantry.reports.formats import FORMATS, FormatName
from quantry.reports.outcome import Mishap, Outcome, Result
from quantry.schemas.lenient import read_leniently
from quantry.schemas.problem import explain
from quantry.schemas.report import Report

_NO_REPORT = "is not the report of a quantize or compare job, as --report writes it"


def _option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="For a pipeline", **settings)


@dataclass(frozen=True)
class CommandFiles:
    """The other files that a command reads and writes, which a report must not replace."""

    models: Sequence[Path]
    inputs: Sequence[Path | None]
    outputs: Sequence[Path | None]


@dataclass(frozen=True)
class PipelineOptions:
    """Where to write the report in other formats, and the baseline to hold it against."""

    junit: Annotated[Path | None, _option(help="Where to write JUnit XML.")] = None
    markdown: Annotated[Path | None, _option(help="Where to write a pull request's summary.")] = (
        None
    )
    html: Annotated[Path | None, _option(help="Where to write one page with the plots.")] = None
    baseline: Annotated[
        Path | None, _option(help="An earlier --report. Exit with 1 if this result is worse.")
    ] = None
    tolerances: Annotated[
        list[str] | None,
        _option(
            "--tolerance",
            metavar="KEY=VALUE",
            help="How much worse than the baseline is still fine; may be repeated. By default "
            + ", ".join(f"{key}={value:g}" for key, value in Tolerances())
            + ".",
        ),
    ] = None

    @property
    def destinations(self) -> dict[FormatName, Path]:
        """The path that was given for each report format."""
        return {name: path for name in FORMATS if (path := getattr(self, name))}

    def run(self, name: str, files: CommandFiles, work: Callable[[], Report]) -> Result:
        """Do the work, compare its report with the baseline, and write the chosen formats.

        An error is written too, so that a pipeline never shows nothing, or an earlier pass.
        """
        inputs, outputs = self._inputs(files), [*filter(None, files.outputs)]
        check_destinations([*self.destinations.values()], inputs, taken=outputs)
        try:
            check_destinations(outputs, inputs)
            tolerances = self._tolerances()
            baseline = _read_baseline(self.baseline) if self.baseline else None
            report = work()
        except (Exception, KeyboardInterrupt) as error:
            with suppress(OSError):  # the first error is the one to tell
                self._write(_mishap(name, error))
            raise
        result = Result(
            name, report, changes_since(baseline, report, tolerances) if baseline else ()
        )
        self._write(result)
        return result

    def _inputs(self, files: CommandFiles) -> list[Path]:
        from quantry.files.bundles import external_files

        inputs = [*files.models, *filter(None, [*files.inputs, self.baseline])]
        for model in filter(Path.is_file, files.models):
            with suppress(InputError):  # the work meets it again, and then it is written
                inputs += external_files(model).values()
        return [*filter(Path.exists, inputs)]

    def _tolerances(self) -> Tolerances:
        if self.tolerances and not self.baseline:
            raise InputError("invalid_tolerance", "--tolerance needs a --baseline to apply to.")
        given = key_values(
            "--tolerance",
            self.tolerances or [],
            Tolerances.model_fields,
            example="size=0.1",
            code="invalid_tolerance",
        )
        try:
            return Tolerances.model_validate(given)
        except ValidationError as error:
            message = f"A tolerance is not valid. {explain(error.errors())}"
            raise InputError("invalid_tolerance", message) from error

    def _write(self, outcome: Outcome) -> None:
        for name, path in self.destinations.items():
            save_text(FORMATS[name].render(outcome), path)


def _read_baseline(file: Path) -> Report:
    fields = read_object(file, "invalid_baseline", _NO_REPORT)
    try:
        return read_leniently(Report, fields)
    except ValidationError as error:
        raise InputError(
            "invalid_baseline", f"{file} {_NO_REPORT}. {explain(error.errors()[:3])}"
        ) from error


def _mishap(name: str, error: BaseException) -> Mishap:
    if isinstance(error, QuantryError):
        return Mishap(name, error.code, error.message, error.fix)
    if isinstance(error, KeyboardInterrupt):
        return Mishap(name, "interrupted", "The command was stopped before the job ended.")
    return Mishap(name, "internal_error", f"{type(error).__name__}: {error}")
