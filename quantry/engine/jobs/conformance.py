"""The `conformance` job, and the replay of one of its bundles."""

from collections.abc import Sequence
from pathlib import Path

from quantry.catalog.devices import DEVICES
from quantry.engine.conformance.bundle import read_bundle
from quantry.engine.conformance.cases import random_cases
from quantry.engine.conformance.isolation import Isolation
from quantry.engine.conformance.lineups import alone, named, synthetic, together
from quantry.engine.conformance.probes import probes
from quantry.engine.conformance.suite import Suite
from quantry.engine.context import Progress, quietly
from quantry.engine.devices.registry import available_devices, get_device
from quantry.engine.jobs.scope import job
from quantry.errors import InputError
from quantry.schemas.conformance import ConformanceReport


def conformance(
    folder: Path,
    *,
    seeds: int = 50,
    devices: Sequence[str] = (),
    dump_all: bool = False,
    progress: Progress = quietly,
) -> ConformanceReport:
    """Hold devices to known results on exact probes and seeded random graphs.

    By default it tests every device that works here. Bundles are written into `folder`.
    """
    if seeds < 1:
        raise InputError("invalid_seeds", f"Conformance needs at least one seed, not {seeds}.")
    devices = devices or [name for name in available_devices() if not DEVICES[name].emulated]
    chosen = [get_device(name) for name in dict.fromkeys(devices)]
    lineups = [*map(alone, chosen), synthetic()]
    if len((everyone := together(chosen)).devices) > 1:
        lineups.append(everyone)
    with job(progress) as context, Isolation(context.scratch) as isolation:
        suite = Suite([one.within(isolation) for one in lineups], context.scratch, folder, dump_all)
        context.stage("probes", 0.03, 0.05)
        for case in probes(context.scratch):
            suite.run(case)
        advance = context.stage("graphs", 0.05, 1)
        for seed in range(seeds):
            for case in random_cases(seed, context.scratch):
                suite.run(case)
            advance((seed + 1) / seeds)
        return suite.report()


def replay(bundle: Path, *, devices: Sequence[str] = ()) -> ConformanceReport:
    """Run a bundle's case again, by default on the device that it ran on before."""
    with job(quietly) as context, Isolation(context.scratch) as isolation:
        case, before = read_bundle(bundle, context)
        lineups = [alone(get_device(name)) for name in dict.fromkeys(devices)] or [named(before)]
        suite = Suite([one.within(isolation) for one in lineups], context.scratch, folder=None)
        suite.run(case)
        return suite.report()
