"""Redis, APIs and workers as separate processes, each of which can be killed and started again."""

import hashlib
import json
import os
import secrets
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import httpx
import psutil

from quantry.cli.redis_server import find_redis, redis_command
from quantry.hosting.lifetime import die_with_parent
from quantry.schemas.job import ENDED
from tests.harness import QUANTRY, engines, free_port, until

PATIENCE_SECONDS = 240


class Role:
    """One process, with a folder of its own in place of a machine. Its log is in there."""

    def __init__(self, folder, command, variables=None):
        folder.mkdir()
        self.folder, self.command = folder, command
        self.variables = {"TMPDIR": str(folder), "QUANTRY_CACHE_DIR": str(folder / "cache")}
        self.variables |= variables or {}
        self.start()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = psutil.Popen(
                self.command,
                env=os.environ | self.variables,
                cwd=self.folder,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=die_with_parent,
            )

    def log(self):
        return (self.folder / "log").read_text()

    def family(self):
        with suppress(psutil.Error):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def signal_all(self, number):
        for process in self.family():
            with suppress(psutil.Error):
                process.send_signal(number)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()

    @contextmanager
    def frozen(self):
        self.signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal_all(signal.SIGCONT)

    @contextmanager
    def down(self):
        self.kill()
        yield
        self.start()


class Cluster:
    def __init__(self, folder, stack, variables):
        self.folder, self.apis, self.workers = folder, [], []
        self._stack = stack
        socket = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "redis.sock")
        self.redis = self.add("redis", redis_command(find_redis(), folder / "redis", socket))
        self.variables = {
            "QUANTRY_REDIS_URL": f"unix://{socket}",
            "QUANTRY_STORAGE_URL": str(folder / "storage"),
        } | variables
        self.http = stack.enter_context(httpx.Client(timeout=PATIENCE_SECONDS, trust_env=False))
        until(socket.exists)

    def add_api(self, **variables):
        port = str(free_port())
        command = [*QUANTRY, "api", "--port", port]
        api = self.add(f"api{len(self.apis)}", command, self.variables | variables)
        api.url = f"http://127.0.0.1:{port}"
        self.apis.append(api)
        self._turns = cycle(self.apis)
        return api

    def add_worker(self, **variables):
        command = [*QUANTRY, "worker", "--device", "cpu"]
        self.workers.append(
            self.add(f"worker{len(self.workers)}", command, self.variables | variables)
        )
        return self.workers[-1]

    def add(self, name, command, variables=None):
        role = Role(self.folder / name, command, variables)
        self._stack.callback(role.kill)
        return role

    def await_ready(self):
        for api in self.apis:
            until(lambda api=api: self._try("GET", f"{api.url}/readyz"), PATIENCE_SECONDS)
        listed = len(self.workers)
        until(lambda: len(self.call("GET", "workers").json()["items"]) == listed, PATIENCE_SECONDS)

    def call(self, method, route, **options):
        """On each API in turn, through any outage, as a client behind a load balancer would."""
        answer = until(
            lambda: self._try(method, f"{next(self._turns).url}/v1/{route}", **options),
            PATIENCE_SECONDS,
        )
        assert answer.is_success, answer.text
        return answer

    def _try(self, method, url, **options):
        with suppress(httpx.TransportError):
            answer = self.http.request(method, url, **options)
            return None if answer.status_code in (429, 503) else answer

    def upload(self, kind, path):
        return self.call("POST", f"{kind}s", content=path.read_bytes()).json()["id"]

    def request(self, model, data, scheme="int8"):
        uploads = {"model": self.upload("model", model), "dataset": self.upload("dataset", data)}
        return uploads | {"recipe": {"scheme": scheme}, "reuse": False}

    def submit(self, request):
        headers = {"Idempotency-Key": secrets.token_hex()}
        return self.call("POST", "jobs", json=request, headers=headers).json()["id"]

    def job(self, id):
        return self.call("GET", f"jobs/{id}").json()

    def ended(self, id):
        until(lambda: self.job(id)["status"] in ENDED, PATIENCE_SECONDS)
        return self.job(id)

    def story(self, id):
        """The seconds on Redis's clock and the status of each event of a job that has ended."""
        story = []
        for event in self.call("GET", f"jobs/{id}/events").text.split("\n\n"):
            fields = dict(line.split(": ", 1) for line in event.splitlines())
            if "data" in fields:
                milliseconds = int(fields["id"].partition("-")[0])
                story.append((milliseconds / 1000, json.loads(fields["data"])["status"]))
        return story

    def is_whole(self, job):
        def sha256(name):
            content = self.call("GET", f"jobs/{job['id']}/artifacts/{name}").content
            return hashlib.sha256(content).hexdigest()

        artifacts = job["artifacts"]
        return bool(artifacts) and all(one["sha256"] == sha256(one["name"]) for one in artifacts)

    def busy(self):
        """Each running engine, with its worker."""
        return [(worker, engine) for worker in self.workers for engine in engines(worker.family())]

    def at_work(self):
        return until(self.busy, PATIENCE_SECONDS)[0]


@contextmanager
def cluster_in(folder, apis=1, workers=1, **variables):
    with ExitStack() as stack:
        cluster = Cluster(folder, stack, variables)
        for _ in range(apis):
            cluster.add_api()
        for _ in range(workers):
            cluster.add_worker()
        cluster.await_ready()
        yield cluster
