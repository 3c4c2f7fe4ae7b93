"""Running the engine in this process, with no service and no Redis."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from quantry.api.destinations import check_destinations
from quantry.api.job_options import JobOptions
from quantry.api.runner import JobRunner, save_report
from quantry.api.sources import PathLike, check_source
from quantry.errors import InputError
from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.devices import parse_devices
from quantry.schemas.task import AnyReport, OnProgress, Task, dump_of


def run_engine(task: Task, progress: OnProgress) -> AnyReport:
    """Run a task in this process, and return its report.

    Each kind of job imports only its own part of the engine, which shortens the job's start.
    """
    if task.kind not in ("partition", "conformance"):
        return _follow_recipe(task, progress)
    with TemporaryDirectory(prefix="quantry-") as unwanted:
        fill = _partition if task.kind == "partition" else _conformance
        return fill(task, task.folder or Path(unwanted), progress)


def _follow_recipe(task: Task, progress: OnProgress) -> AnyReport:
    from quantry.engine.jobs import entry_points

    shared: dict[str, Any] = {
        "data": task.dataset,
        "recipe": task.recipe,
        "devices": task.devices,
        "progress": progress,
    }
    assert task.model
    if task.candidate:
        return entry_points.compare(task.model, task.candidate, **shared)
    assert task.output
    if task.kind == "profile":
        return entry_points.profile(task.model, task.output, **shared)
    dump = dump_of(task.output) if task.recipe.dump else None
    return entry_points.quantize(
        task.model,
        task.output,
        evaluation=task.evaluation,
        profile=task.profile,
        dump=dump,
        checkpoints=task.checkpoints,
        **shared,
    )


def _partition(task: Task, folder: Path, progress: OnProgress) -> AnyReport:
    from quantry.engine.jobs.partition import partition

    assert task.model
    return partition(
        task.model, folder, ops=task.ops, ends=task.ends, runnable=task.runnable, progress=progress
    )


def _conformance(task: Task, folder: Path, progress: OnProgress) -> AnyReport:
    from quantry.engine.jobs.conformance import conformance

    return conformance(
        folder, seeds=task.seeds, devices=task.devices, dump_all=task.dump_all, progress=progress
    )


def replay(
    bundle: PathLike, *, devices: Sequence[str] = (), report: PathLike | None = None
) -> ConformanceReport:
    """Run the graph of a conformance bundle again, by default where it failed."""
    from quantry.engine.jobs import conformance as task

    check_source(Path(bundle))
    if report is not None:
        check_destinations([Path(report)], [Path(bundle)])
    result = task.replay(Path(bundle), devices=parse_devices(devices))
    if report is not None:
        save_report(result, Path(report))
    return result


class LocalRunner(JobRunner):
    """Runs each kind of job in this process."""

    def _run(self, task: Task, options: JobOptions) -> AnyReport:
        if options.webhook:
            message = "Only a service calls a webhook. Give its URL, or leave the webhook out."
            raise InputError("needs_service", message)
        return run_engine(task, options.report_progress)


_local = LocalRunner()
quantize = _local.quantize
profile = _local.profile
compare = _local.compare
partition = _local.partition
conformance = _local.conformance
