"""What a job was given, read and checked before any heavy work."""

import time
from dataclasses import dataclass, field
from functools import cached_property

from quantry.catalog.targets import TARGETS, Target
from quantry.engine.accuracy.float_model import open_float_model, repeats_itself, run_float_model
from quantry.engine.accuracy.judge import Judge
from quantry.engine.context import Context
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.data.split import Splits
from quantry.engine.data.synthetic import synthetic_feed
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.graph.inspect import is_random
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.outputs import Budget
from quantry.schemas.recipe import Recipe, default_budget

_REPEATED = 8


@dataclass(frozen=True)
class JobInputs:
    upload: LoadedModel
    splits: Splits
    recipe: Recipe
    context: Context
    first_feed: Feed | None
    """The first sample in the user's own order."""
    started: float = field(default_factory=time.monotonic)

    @property
    def target(self) -> Target:
        return TARGETS[self.recipe.target]

    @property
    def budget(self) -> Budget:
        return self.recipe.budget or default_budget(self.recipe.scheme)

    @cached_property
    def comparable(self) -> bool:
        """Samples may silence random operators, as a voice's noise scale of 0 does."""
        if not is_random(self.upload.model):
            return True
        samples = self.splits.verdict.first(_REPEATED)
        return bool(samples) and all(repeats_itself(self.reference, one) for one in samples)

    def judge(self, samples: Samples) -> Judge | None:
        """None where there is nothing to compare."""
        if not samples or not self.comparable:
            return None
        model, rules = self.upload.model, self.recipe.outputs
        return Judge(model, self.upload.path, samples, self.budget, rules, self.context)

    @cached_property
    def benchmark_feed(self) -> Feed | None:
        """What the model is timed on. Asking for it first shows that the float model runs."""
        shapes, feed = self.recipe.benchmark.shapes, self.first_feed
        if feed is not None:
            run_float_model(self.reference, Sample(feed), self.reference.output_names)
        if feed is not None and not shapes:
            return feed
        feed = synthetic_feed(self.upload.model, self.recipe.inputs, shapes, feed)
        try:
            self.reference.run(feed)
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

    @cached_property
    def reference(self) -> CpuSession:
        return open_float_model(self.upload.path, self.recipe.benchmark.threads)
