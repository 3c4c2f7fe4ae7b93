"""A Llama of 7 billion random float16 weights goes through the service in scheme `w4`.

The worker is killed halfway and another takes over. The downloaded result then generates tokens in
a stock session. Random weights say nothing of accuracy: this measures time, memory and disk only.
"""

import argparse
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import onnxruntime as ort
import psutil

import quantry
from benchmarks.commands import header, row
from quantry.files.bundles import pack_model
from quantry.schemas.job import ENDED
from tests.chaos.cluster import cluster_in
from tests.random_llama import Shape, generate, write_llama, write_tokens

SHAPES = {"7B": Shape(4096, 11008, 32, 32, 32000), "0.7B": Shape(2048, 5632, 12, 16, 32000)}
_SAMPLES, _TOKENS, _GENERATED = 16, 64, 8
_KILLED_AT = 0.6


class Peaks(threading.Thread):
    """The most anonymous memory that the service's processes had together, and the most disk."""

    def __init__(self, folder):
        super().__init__(daemon=True)
        self._folder, self._free = folder, shutil.disk_usage(folder).free
        self.memory = self.disk = 0

    def run(self):
        while self._folder.exists():
            with suppress(psutil.Error, OSError):
                used = [one.memory_info() for one in psutil.Process().children(recursive=True)]
                self.memory = max(self.memory, sum(one.rss - one.shared for one in used))
                self.disk = max(self.disk, self._free - shutil.disk_usage(self._folder).free)
            time.sleep(0.2)


def upload(cluster, shape):
    """In one request, and with each copy deleted early, so that the disk holds few at once."""
    written = write_llama(cluster.folder / "llama", shape)
    packed = pack_model(written, cluster.folder / "llama.zip")
    shutil.rmtree(written)
    with packed.open("rb") as file:
        packed.unlink()
        url = f"{cluster.apis[0].url}/v1/models"
        return cluster.http.post(url, content=file, timeout=None).raise_for_status().json()["id"]


def follow(client, cluster, id):
    """Wait for the job, and replace its worker once."""
    start, stage, killed = time.monotonic(), None, False
    while (job := client.job(id, wait=2)).status not in ENDED:
        if job.stage != stage:
            print(f"{time.monotonic() - start:6.0f} s  {(stage := job.stage)}", flush=True)
        if job.progress >= _KILLED_AT and not killed:
            cluster.workers[0].kill()
            shutil.rmtree(cluster.workers[0].folder)  # its machine is gone
            cluster.add_worker()
            killed = True
    return job, time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", choices=SHAPES, default="7B")
    shape = SHAPES[parser.parse_args().size]
    with (
        tempfile.TemporaryDirectory() as name,
        cluster_in(folder := Path(name)) as cluster,
        quantry.Client(cluster.apis[0].url) as client,
    ):
        (peaks := Peaks(folder)).start()
        model = upload(cluster, shape)
        data = client.upload("dataset", write_tokens(folder / "t.npz", shape, _SAMPLES, _TOKENS))
        recipe = {"scheme": "w4", "budget": {"kl": 0.5}}
        request = {"model": model, "dataset": data.id, "recipe": recipe}
        job, seconds = follow(client, cluster, client.submit(request).id)
        assert job.status == "succeeded", job.error
        report = client.report(job)
        client.delete_upload("model", model)
        client.download_model(job, folder / "result")
        session = ort.InferenceSession(folder / "result" / "model.onnx")
        tokens = generate(session, [1, 2, 3], _GENERATED)
    header("Weights", "Attempts", "Minutes", "Memory, GB", "Disk, GB", "Result, GB", "Generated")
    sizes = (f"{one / 1e9:.1f}" for one in (peaks.memory, peaks.disk, report.size.bytes))
    row(f"{shape.weights / 1e9:.1f} billion", job.attempt, f"{seconds / 60:.0f}", *sizes, tokens)
    print(report.summary)


if __name__ == "__main__":
    main()
