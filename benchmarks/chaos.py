"""Whether jobs outlive `kill -9`: python -m benchmarks.chaos [--jobs 200] [--kills 50] [--seed 0]

Two APIs, two workers and Redis run as real processes with default settings, on a folder of
storage. While small jobs are submitted and run, engines, pool processes, workers, APIs and Redis
are killed, equally often, in a seeded order and at seeded moments; the last three are started again
as a service manager would. Twice, a worker is also frozen until the other has done its job.

A job is lost if it never ends, and finished twice if its events go on after an end. Every artifact
is downloaded and hashed. The time until an interrupted job runs again is counted from the last
event of the lost attempt, which precedes the fault. The exit status is 1 if any count is not 0.
"""

import argparse
import random
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from benchmarks.commands import header, row
from tests.chaos.cluster import cluster_in
from tests.chaos.storm import FREEZE, KILLS, Storm
from tests.small_models import write_all


def main():
    parser = argparse.ArgumentParser()
    for name, default in (("jobs", 200), ("kills", 50), ("freezes", 2), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    faults = [*islice(cycle(KILLS), options.kills), *[FREEZE] * options.freezes]
    random.Random(options.seed).shuffle(faults)
    with tempfile.TemporaryDirectory() as name, cluster_in(Path(name), 2, 2) as cluster:
        small = write_all(Path(name))
        storm = Storm(cluster, cluster.request(small.model, small.data), options.seed)
        toll = storm.run(options.jobs, faults)
    harm = {
        "Lost": toll.lost,
        "Finished twice": toll.finished_twice,
        "Failed": toll.failed,
        "Damaged": toll.damaged,
        "Files left over": toll.left_over,
    }
    delays = toll.delays or [0]
    header("Jobs", "Kills", "Freezes", "Interrupted", *harm, "Running again, median", "Longest")
    counts = len(toll.accepted), options.kills, options.freezes, len(toll.delays)
    row(*counts, *map(len, harm.values()), f"{median(delays):.1f} s", f"{max(delays):.1f} s")
    sys.exit(any(harm.values()))


if __name__ == "__main__":
    main()
