import os
import subprocess
import sys

import pytest

from tests.harness import running

HOLDER = """
import sys
from quantry.hosting.lifetime import hide_environment
for _ in sys.stdin:
    print(flush=True)
    sys.stdin.readline()
    hide_environment()
    print(flush=True)
"""
# Root may read anything, unless it gives its privileges up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_hidden_environment_cannot_be_read_by_the_same_user():
    command = [*UNPRIVILEGED, sys.executable, "-c", HOLDER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with running(command, {"AWS_SECRET_ACCESS_KEY": "dummy"}, **pipes) as holder:
        for readable in (True, False):
            holder.stdin.write(b"\n")
            holder.stdout.readline()
            read = [*UNPRIVILEGED, "cat", f"/proc/{holder.pid}/environ"]
            assert (b"=dummy" in subprocess.run(read, capture_output=True).stdout) == readable
