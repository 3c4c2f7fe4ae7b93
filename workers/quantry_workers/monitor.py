"""Monitoring an engine through one task: its progress, its limits and its share of the cores."""

import threading
from pathlib import Path

from quantry.catalog.devices import GPU_DEVICES
from quantry.hosting.settings import Settings
from quantry.schemas.task import REPORTS, AnyReport, OnProgress, Task
from quantry_workers.cores import core_share, physical_cores
from quantry_workers.engine_process import ForkServer
from quantry_workers.failures import JobFailure, disk_full, ended, stopped
from quantry_workers.limits import JobLimits, Meter, job_memory_bytes
from quantry_workers.messages import Assignment
from quantry_workers.relay import Relay


def monitor_engine(
    task: Task,
    folder: Path,
    fork_server: ForkServer,
    settings: Settings,
    progress: OnProgress,
    stop: threading.Event,
    relay: Relay | None = None,
) -> AnyReport:
    """Run a task in a fresh engine process and return its report, or raise a JobFailure."""
    called = relay.devices if relay else []
    may_wait = called or set(GPU_DEVICES) & set(task.devices)
    stall_seconds = None if may_wait else settings.stall_seconds
    limits = JobLimits(settings.job_seconds, job_memory_bytes(settings), stall_seconds)
    assignment = Assignment(
        task=task,
        memory_bytes=limits.memory_bytes,
        scratch=folder / "scratch",
        empty=folder / "empty",
        called=called,
    )
    assignment.calls.mkdir(parents=True)
    assignment.empty.mkdir()
    with (
        fork_server.engine(assignment) as engine,
        core_share(engine.process, settings.cache_dir / "cores", physical_cores()) as cores,
    ):
        meter = Meter(engine.process, limits)
        awaits_quiet, stage = False, "start"
        for message in engine.messages():
            if message.report:
                return REPORTS[task.kind].model_validate(message.report)
            if message.error:
                raise JobFailure(message.error)
            if message.disk_full:
                raise disk_full()
            if message.log:
                message.log.write()
            if message.stage:
                progress(stage := message.stage, message.share)
            if relay and called:
                if message.call and message.call.device in called:
                    relay.start(message.call, assignment.calls, engine.tell)
                relay.check()
                progress(relay.awaited or stage, 0)
            if message.quiet_threads is not None:
                cores.ask(message.quiet_threads)
                awaits_quiet = message.quiet_threads > 0
            if stop.is_set():
                raise stopped()
            meter.check()
            if cores.arrange() and awaits_quiet:
                engine.tell()
                awaits_quiet = False
    raise ended(fork_server.last_status)
