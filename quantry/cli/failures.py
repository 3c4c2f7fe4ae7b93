"""How an error becomes a message and an exit status."""

import io
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from quantry.cli.terminal import say
from quantry.errors import InputError, QuantryError

FAILED_VERDICT = 1
BAD_INPUT = 2
OTHER_FAILURE = 3


@contextmanager
def exit_statuses() -> Iterator[None]:
    """Turn any error into a message on standard error and the matching exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale cannot spell is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except QuantryError as error:
        status = BAD_INPUT if isinstance(error, InputError) else OTHER_FAILURE
        said = f"{error.message} [{error.code}]"
        if error.fix:
            from quantry.reports.outcome import fix_option

            said += f"\nTo apply that, add this to the command: {fix_option(error.fix)}"
        _fail(said, status)
    except OSError as error:
        _fail(str(error), OTHER_FAILURE)
    except Exception:
        # Left alone, Python would exit with 1, which means a failed verdict.
        traceback.print_exc()
        _fail("This is a bug in Quantry. Please report it with the lines above.", OTHER_FAILURE)


def _fail(message: str, status: int) -> NoReturn:
    say(f"Error: {message}")
    sys.exit(status)
