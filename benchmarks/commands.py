"""Running each tool in a process of its own, and printing tables."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# The other tools may live in an environment of their own.
PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    """Of anonymous memory, since the system drops mapped files as it needs to."""


def quantry(*arguments):
    """The whole command, start-up included. A missed budget is a result, not an error."""
    command = [Path(sys.executable).with_name("quantry"), *map(str, arguments)]
    start = time.perf_counter()
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            used = process.memory_info()
            peak = max(peak, used.rss - used.shared)
        time.sleep(0.02)
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(time.perf_counter() - start, peak / 1e6)


def quantize(model, data, output, *options):
    report = output.with_suffix(".json")
    run = quantry("quantize", model, "--data", data, "-o", output, "--report", report, *options)
    return run, json.loads(report.read_text())


def recipe(**fields):
    """The options that give a command these fields of a recipe."""
    return "--set", json.dumps(fields)


def other_tool(name, model, data, output):
    """The seconds that it took."""
    command = [PEER_PYTHON, "-m", "benchmarks.other_tools", name, model, data, output]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return float(done.stdout.split()[-1])


def header(*titles):
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
