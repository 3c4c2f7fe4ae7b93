"""The uploaded float model as the thing to beat in speed, and the inputs that it is timed on."""

from dataclasses import dataclass
from functools import cached_property

from quantry.engine.accuracy.float_model import (
    WHOLE_BYTES,
    open_reference,
    run_float_model,
)
from quantry.engine.compute.memory import spare_memory
from quantry.engine.compute.parallel import cores
from quantry.engine.context import Context
from quantry.engine.data.samples import Sample
from quantry.engine.data.synthetic import synthetic_feed
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.partitions.blocks import float32_bytes, is_large
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.recipe import Recipe

# The result and its runs need the rest. A judgement.
_MOST_MEMORY_SHARE = 0.65


@dataclass(frozen=True)
class FloatBaseline:
    """Opens the upload, and makes the benchmark's feed, when each is first needed."""

    upload: LoadedModel
    recipe: Recipe
    first_feed: Feed | None
    """The first sample in the user's own order."""
    context: Context
    opened: DeviceSession | None = None
    """What `session` gives, if it is open already."""

    @cached_property
    def threads(self) -> int:
        """The threads that latency is measured on. More than the cores would time the scheduler."""
        asked = self.recipe.benchmark.threads
        if asked > cores():
            self.context.warn(
                "threads_capped",
                f"Latency was measured on {cores()} threads and not {asked}, because the job has "
                "no more cores.",
            )
        return min(asked, cores())

    @cached_property
    def session(self) -> DeviceSession:
        """The upload, ready to give golden outputs."""
        upload = self.upload
        return self.opened or open_reference(upload.model, upload.path, self.context.scratch)

    @cached_property
    def is_timed(self) -> bool:
        """Whether the upload is loaded whole, as timing it needs. If not, a warning says so."""
        size, asked = float32_bytes(self.upload.model), self.recipe.benchmark.load_float
        if asked is None and not is_large(self.upload.model):
            return True
        if size > spare_memory() * _MOST_MEMORY_SHARE:
            why = "which does not fit beside the result in the job's memory."
        elif asked or (asked is None and size <= WHOLE_BYTES):
            return True
        else:
            why = "and was only run block by block. To time it, set `benchmark.load_float`."
        self.context.warn(
            "not_timed",
            "There is no float latency, and so no speed-up. Loaded whole, the float model would "
            f"take {size / 1e9:,.1f} GB, {why}",
        )
        return False

    def stock_session(self) -> DeviceSession:
        """The upload in a stock session, on the threads that are timed."""
        if isinstance(self.session, CpuSession) and self.threads == 1:
            return self.session
        return CpuSession(self.upload.path, self.threads)

    @cached_property
    def feed(self) -> Feed | None:
        """What the model is timed on. Asking for it first shows that the float model runs."""
        shapes, feed = self.recipe.benchmark.shapes, self.first_feed
        if feed is not None:
            run_float_model(self.session, Sample(feed), self.session.output_names)
        if feed is not None and not shapes:
            return feed
        feed = synthetic_feed(self.upload.model, self.recipe.inputs, shapes, feed)
        try:
            self.session.run(feed)
        except RuntimeRefusal as refusal:
            if shapes:
                raise InputError(
                    "bad_benchmark",
                    f"The model does not run on `benchmark.shapes`: {refusal.message}",
                ) from refusal
            self.context.warn(
                "not_run",
                "The model was neither run nor timed: there are no samples, and it refuses "
                "made-up ones. Give a dataset, or `benchmark.shapes`.",
            )
            return None
        return feed
