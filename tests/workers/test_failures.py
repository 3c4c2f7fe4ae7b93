import signal

import numpy as np
import pytest

from quantry_workers.failures import ended, is_disk_full


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (-signal.SIGSEGV, "engine_crashed"),
        (-signal.SIGABRT, "engine_crashed"),
        (1, "engine_crashed"),
        (-signal.SIGKILL, "engine_killed"),
        (-signal.SIGTERM, "engine_killed"),
    ],
)
def test_who_ended_an_engine(status, code):
    assert ended(status).error.code == code


def test_a_full_disk_is_known_behind_another_error_and_in_numpys_words():
    with pytest.raises(OSError, match="written") as raised:
        np.zeros(1 << 20).tofile("/dev/full")
    wrapped = ValueError("The archive cannot be read.")
    wrapped.__cause__ = raised.value
    assert is_disk_full(wrapped) and not is_disk_full(FileNotFoundError(2, "No such file"))
