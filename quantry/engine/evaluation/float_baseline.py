"""The uploaded float model as the thing to beat in speed, and the inputs that it is timed on."""

from dataclasses import dataclass
from functools import cached_property

from quantry.engine.accuracy.float_model import open_float_model, run_float_model
from quantry.engine.compute.parallel import cores
from quantry.engine.context import Context
from quantry.engine.data.samples import Sample
from quantry.engine.data.synthetic import synthetic_feed
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.recipe import Recipe


@dataclass(frozen=True)
class FloatBaseline:
    """Opens the upload, and makes the benchmark's feed, when each is first needed."""

    upload: LoadedModel
    recipe: Recipe
    first_feed: Feed | None
    """The first sample in the user's own order."""
    context: Context
    opened: CpuSession | None = None
    """A session of the upload on one thread, if there is one already."""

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
    def session(self) -> CpuSession:
        """The upload in a stock ONNX Runtime session."""
        if self.opened and self.threads == 1:
            return self.opened
        return open_float_model(self.upload.path, self.threads)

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
