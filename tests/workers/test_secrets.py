import subprocess
import sys

import psutil
import pytest

from tests.harness import UNPRIVILEGED, running

HOLDER = """
import sys
from quantry.hosting.lifetime import hide_environment
for _ in sys.stdin:
    print(flush=True)
    sys.stdin.readline()
    hide_environment()
    print(flush=True)
"""
# Runs as PID 1, with a role that looks around as an engine could, and then waits to be stopped.
CONTAINER = """
import sys
from quantry.cli import launcher, roles
launcher.ROLES["worker"] = ["/bin/sh", "-c", '''
    trap "exit 7" TERM
    echo "shown: $(cat /proc/1/environ | grep -c =dummy)"
    orphan=$(sleep 0.1 >/dev/null & echo $!)
    while test -e /proc/$orphan; do sleep 0.05; done
    echo reaped
    while true; do sleep 0.05; done
''']
roles.worker()
"""
NAMESPACE = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]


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


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs namespaces")
def test_as_a_containers_first_process_a_role_hides_secrets_reaps_and_stops():
    if subprocess.run([*NAMESPACE, "true"]).returncode:
        pytest.skip("This system allows no PID namespace.")
    command = [*NAMESPACE, "setpriv", "--bounding-set=-all", sys.executable, "-c", CONTAINER]
    variables = {"QUANTRY_REDIS_URL": "unix://unused", "QUANTRY_STORAGE_URL": "unused"}
    variables["AWS_SECRET_ACCESS_KEY"] = "dummy"
    with running(command, variables, stdout=subprocess.PIPE, text=True) as container:
        said = [container.stdout.readline() for _ in range(2)]
        (init,) = psutil.Process(container.pid).children()
        init.terminate()
        assert (said, container.wait(30)) == (["shown: 0\n", "reaped\n"], 7)
