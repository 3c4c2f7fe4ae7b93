"""Running each tool in a process of its own, and printing tables."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# The other tools may live in an environment of their own.
PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float


def quantry(*arguments):
    """The whole command, start-up included. A missed budget is a result, not an error."""
    command = [Path(sys.executable).with_name("quantry"), *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024)


def quantize(model, data, output, *options):
    report = output.with_suffix(".json")
    run = quantry("quantize", model, "--data", data, "-o", output, "--report", report, *options)
    return run, json.loads(report.read_text())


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
