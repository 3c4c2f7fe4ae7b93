"""What the API costs: `python -m benchmarks.service [memory] [scale] [rate]`.

Each runs a real Redis and `quantry api`, on loopback.

memory  The API's peak resident memory over a 3 GB upload (an .npz) and its download, by curl.
scale   Reading and listing with 100,000 finished jobs beside 100, each in a Redis of its own. The
        two APIs are called in turns; a figure is the median of 300 calls.
rate    Status reads a second, with a stored key, beside a bare FastAPI route that does one Redis
        GET. wrk, which must be on PATH, loads each in turns; a figure is the median of five runs.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
from fastapi import FastAPI
from redis.asyncio import Redis

from quantry.cli.redis_server import find_redis, redis_command
from quantry.hosting.settings import Settings, load_settings
from quantry.schemas.job import QuantizeRequest
from quantry.store import Store
from tests.harness import QUANTRY, free_port, running, until
from tests.small_models import build
from tests.store.conftest import worker

RESULT = {
    "verdict": "passed",
    "summary": "3.9 times smaller and 1.9 times as fast, within budget.",
    "artifacts": [{"name": "model.onnx", "size": 11775338, "sha256": "0" * 64}],
}


@dataclass
class Api:
    url: str
    pid: int
    store: Store
    variables: dict[str, str]
    folder: Path


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url).is_success
    return False


@contextmanager
def _api() -> Iterator[Api]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        stack.enter_context(running(redis_command(find_redis(), folder, folder / "sock")))
        until((folder / "sock").exists)
        stores = {"redis_url": f"unix://{folder}/sock", "storage_url": str(folder / "storage")}
        variables = {f"QUANTRY_{name.upper()}": value for name, value in stores.items()}
        variables["QUANTRY_MAX_REQUESTS_PER_MINUTE"] = str(10**9)
        port = free_port()
        process = stack.enter_context(running([*QUANTRY, "api", "--port", str(port)], variables))
        until(lambda: _answers(f"http://127.0.0.1:{port}/readyz"))
        store = Store(Settings(**stores))
        yield Api(f"http://127.0.0.1:{port}/v1", process.pid, store, variables, folder)


def _fill(api: Api, count: int) -> list[str]:
    """Finished jobs, made as the API and a worker make them."""
    store, ids = api.store, []
    (api.folder / "model").write_bytes(build().SerializeToString())
    model = store.uploads.add("default", "model", "model.onnx", api.folder / "model")
    store.redis.config_set("appendfsync", "no")  # only to fill it sooner
    for number in range(count):
        request = QuantizeRequest(model=model.id, name=f"run {number}", tags=["ci"], reuse=False)
        ids.append(store.jobs.submit("default", request).id)
        store.queue.claim(worker()).succeed(RESULT, "{}")
    store.redis.config_set("appendfsync", "always")
    return ids


def memory() -> None:
    with _api() as api:
        path, row = api.folder / "samples.npz", np.ones(1 << 18, np.float32)
        rows = 3_000_000_000 // row.nbytes + 1
        with zipfile.ZipFile(path, "w") as npz, npz.open("x.npy", "w", force_zip64=True) as array:
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, row.size)}
            np.lib.format.write_array_header_1_0(array, header)
            array.writelines(row.tobytes() for _ in range(rows))
        print("| Transfer | Seconds | The API's peak memory so far, MB |\n|---|---|---|")

        def curl(name: str, *arguments: str) -> None:
            started = time.perf_counter()
            subprocess.run(["curl", "-sSf", "-o", "/dev/null", *arguments], check=True)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{api.pid}/status").read_text())[1]
            print(f"| {name} | {time.perf_counter() - started:.0f} | {int(peak) * 1024e-6:.0f} |")

        curl("Upload, raw", "-X", "POST", "-T", str(path), f"{api.url}/datasets")
        curl("Upload, as a form", "-F", f"file=@{path}", f"{api.url}/datasets")
        id = httpx.get(f"{api.url}/datasets").json()["items"][0]["id"]
        curl("Download", f"{api.url}/datasets/{id}/content")


def scale() -> None:
    with _api() as few, _api() as many, httpx.Client() as http:
        routes = []
        for api, count in ((few, 100), (many, 100_000)):
            ids = _fill(api, count)
            calls = {
                "One job": f"jobs/{ids[count // 2]}",
                "The first page": "jobs",
                "The last page": "jobs?cursor=52",
                "By status": "jobs?status=succeeded",
                "By tag and verdict": "jobs?tag=ci&verdict=passed",
                "By name": "jobs?name=run",
            }
            routes.append({name: f"{api.url}/{route}" for name, route in calls.items()})
        print("| Call | With 100 jobs, ms | With 100,000, ms | Ratio |\n|---|---|---|---|")
        for name in routes[0]:
            rounds = [
                [http.get(urls[name]).raise_for_status().elapsed.total_seconds() for urls in routes]
                for _ in range(300)
            ]
            small, large = 1000 * np.median(rounds, axis=0)
            print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.2f} |")
        print(f"\nRedis holds {many.store.redis.info()['used_memory'] / 1e8:.1f} kB a job.")


def bare_app() -> FastAPI:
    app, redis = FastAPI(), Redis.from_url(load_settings().redis_url, decode_responses=True)

    @app.get("/{id}")
    async def get(id: str) -> dict[str, str | None]:
        return {"status": await redis.get(id)}

    return app


def rate() -> None:
    with _api() as api:
        (finished,), port = _fill(api, 1), free_port()
        model = api.store.jobs.get("default", finished).model
        queued = api.store.jobs.submit("default", QuantizeRequest(model=model, reuse=False)).id
        api.store.redis.set("job", "succeeded")
        _, secret = api.store.keys.create("default")
        bare = [sys.executable, "-m", "uvicorn", "--factory", "benchmarks.service:bare_app"]
        urls = {
            "A bare route": f"http://127.0.0.1:{port}/job",
            "A finished job": f"{api.url}/jobs/{finished}",
            "A queued job": f"{api.url}/jobs/{queued}",
        }

        def load(url: str) -> float:
            command = ["wrk", "-t1", "-c16", "-d3s", "-H", f"Authorization: Bearer {secret}", url]
            said = subprocess.check_output(command, text=True)
            assert "Non-2xx" not in said, said
            return float(re.search(r"Requests/sec:\s*(\S+)", said)[1])

        with running([*bare, "--port", str(port), "--log-level", "warning"], api.variables):
            until(lambda: _answers(urls["A bare route"]))
            rounds = [[load(url) for url in urls.values()] for _ in range(5)]
        rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
        print("| Read | A second | Beside the bare route |\n|---|---|---|")
        for name, one in zip(urls, rates, strict=True):
            print(f"| {name} | {one:,.0f} | {one / rates[0]:.2f} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, scale, rate)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
