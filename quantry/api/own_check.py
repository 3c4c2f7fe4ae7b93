"""The user's own evaluation of a result, which runs on the client alone."""

import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from quantry.errors import InputError
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import Notice, Report
from quantry.schemas.task_report import CheckTry, OwnCheck

Check = str | Callable[[Path], object]
"""A shell command with `{model}` in it, or a function of the result's path."""

_PLACE = re.compile(r"""(["']?)\{model\}\1""")
# A judgement. Each is a whole job, so there are few, and the last is as accurate as can be.
_EXTRA_DB = (0.0, 6.0, 15.0, 60.0)
_NOT_RUN = (126, 127)  # a shell's statuses for a command that it cannot find or start


def check_is_usable(check: Check) -> None:
    """Refuse a check that could not be about the result, before the job begins."""
    if isinstance(check, str) and not _PLACE.search(check):
        message = "The check's command must have {model} in it, which stands for the result's path."
        raise InputError("invalid_check", message)
    if not isinstance(check, str) and not callable(check):
        raise InputError("invalid_check", "A check is a command, or a function of a path.")


def run_checked(
    quantize: Callable[[Recipe], Report], recipe: Recipe, check: Check, output: Path
) -> Report:
    """Quantize to `output` until the check accepts the result, more accurately each time."""
    tries, refused = list[CheckTry](), None
    for extra_db in _EXTRA_DB if recipe.spends_budget else _EXTRA_DB[:1]:
        extra_db = min(extra_db + recipe.extra_accuracy_db, 200)
        report = quantize(
            recipe.model_copy(update={"extra_accuracy_db": extra_db}) if tries else recipe
        )
        if report.verdict == "failed":
            break
        if report.recipe.rules != refused:  # the same mix of forms would be refused again
            tries.append(CheckTry(extra_accuracy_db=extra_db, passed=_accepts(check, output)))
            if tries[-1].passed:
                break
            refused = report.recipe.rules
    return _with_tries(report, tries, recipe) if tries else report


def _accepts(check: Check, model: Path) -> bool:
    if isinstance(check, str):
        command = _PLACE.sub(lambda _: shlex.quote(str(model.absolute())), check)
        sys.stdout.flush()
        status = subprocess.run(command, shell=True, stdout=2, check=False).returncode
        if status in _NOT_RUN:
            raise InputError("invalid_check", f"The shell cannot run the check: {command}")
        return status == 0
    try:
        answer = check(model)
    except AssertionError:
        return False
    # A number could be a score or an exit status, of which 0 means opposite things.
    if answer is not None and type(answer).__name__ not in ("bool", "bool_"):
        message = f"A check returns True or False, or asserts, but this one returned {answer!r}."
        raise InputError("invalid_check", message)
    return answer is None or bool(answer)


def _with_tries(report: Report, tries: list[CheckTry], recipe: Recipe) -> Report:
    passed, warnings = tries[-1].passed, list(report.warnings)
    refusals = len(tries) - passed
    if passed:
        summary = f"{report.summary} Your check accepts it."
    elif recipe.scheme == "auto":
        summary = f"Your check refused all {refusals} models that it saw. {report.summary}"
    else:
        summary = f"Your check refused it, and only scheme `auto` tries others. {report.summary}"
    if recipe.scheme == "auto" and refusals:
        message = (
            f"Your check refused {refusals} of the {len(tries)} models that it saw. These tries "
            "saw its data and the verdict's, so neither is an unseen test of the chosen model."
        )
        warnings.append(Notice(code="check_saw_data", message=message))
        summary += " The tries saw its data." * passed
    changes = {
        "summary": summary,
        "warnings": warnings,
        "check": OwnCheck(passed=passed, tries=tries),
    }
    return report.model_copy(update=changes | {"verdict": report.verdict if passed else "failed"})
