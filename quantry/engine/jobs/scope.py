"""What surrounds every job: its scratch folder, its progress, and where its heavy work runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from quantry.catalog.devices import CUDA, GPU_DEVICES
from quantry.engine.compute.algebra import gpu_algebra
from quantry.engine.compute.pulse import listener
from quantry.engine.context import Context, Progress
from quantry.engine.devices.registry import get_device, is_elsewhere
from quantry.engine.jobs.progress import SteadyProgress


@contextmanager
def job(progress: Progress, devices: Sequence[str] = ()) -> Iterator[Context]:
    """Open a job's context. A job that is verified on a GPU also calibrates and solves there."""
    # The engine spreads its own work over the cores, and BLAS threads would only fight it.
    with TemporaryDirectory(prefix="quantry-") as scratch, threadpool_limits(1, "blas"):
        steady = SteadyProgress(progress)
        context = Context(Path(scratch), steady.report)
        if any(name in GPU_DEVICES and not is_elsewhere(name) for name in devices):
            context.device, context.algebra = get_device(CUDA.name), gpu_algebra(context.warn)
        context.stage("read", 0, 0.02)
        before = listener.set(steady.pulse)
        try:
            yield context
        finally:
            listener.reset(before)
    progress("done", 1)
