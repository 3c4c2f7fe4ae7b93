"""What the service adds to a tiny job: python -m benchmarks.round_trip [--runs 9]

A model of two layers is quantized to int8 on 96 samples, in process and through `quantry serve`.
The trip through the service has everything: both uploads, the queue, the run, and the downloads of
the model and the report. No job is answered from an earlier result. Each way is timed as a call in
a Python process that has made it before, and as a whole `quantry quantize` command. The four take
turns, after one round that is not counted, and each figure is a median.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import quantry
from benchmarks import commands
from benchmarks.commands import header, row
from tests.harness import serving
from tests.small_models import write_all


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs
    with (
        tempfile.TemporaryDirectory() as name,
        serving(Path(name, "state"), QUANTRY_LOG_LEVEL="warning") as served,
        quantry.Client(served.url) as client,
    ):
        small, output = write_all(Path(name)), Path(name, "out.onnx")

        def forget_uploads():
            """Or the client would find that it need not send them."""
            for kind in ("model", "dataset"):
                for upload in list(client.uploads(kind)):
                    client.delete_upload(kind, upload.id)

        def call(quantize, **options):
            forget_uploads()
            start = time.perf_counter()
            quantize(small.model, output, data=small.data, recipe={"scheme": "int8"}, **options)
            return time.perf_counter() - start

        def command(*options):
            forget_uploads()
            run, _ = commands.quantize(small.model, small.data, output, "--scheme=int8", *options)
            return run.seconds

        rounds = [
            (
                call(quantry.quantize),
                call(client.quantize, reuse=False),
                command(),
                command("--url", served.url, "--no-reuse"),
            )
            for _ in range(1 + runs)
        ]
        assert not any(job.reused_from for job in client.jobs())
    seconds = [median(times) for times in zip(*rounds[1:], strict=True)]
    header("Way", "In process", "Through the service", "Added")
    for way, (here, there) in {"Python, warm": seconds[:2], "Command": seconds[2:]}.items():
        row(way, f"{here:.2f} s", f"{there:.2f} s", f"{there - here:+.2f} s")


if __name__ == "__main__":
    main()
