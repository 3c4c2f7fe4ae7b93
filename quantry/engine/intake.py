"""What a job was given, read and checked before any heavy work."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import onnxruntime as ort

from quantry.catalog.schemes import default_budget
from quantry.catalog.targets import TARGETS, Target
from quantry.engine.arrays import Feed
from quantry.engine.context import Context
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.data.split import Splits
from quantry.engine.data.synthetic import synthetic_feed
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import RuntimeRefusal
from quantry.engine.graph.inspect import is_random
from quantry.engine.graph.load import LoadedModel
from quantry.engine.verify.goldens import open_float_model, run_float_model
from quantry.engine.verify.hardware import saturates
from quantry.engine.verify.judge import Judge
from quantry.engine.verify.latency import race
from quantry.errors import InputError
from quantry.schemas.measurements import Latency
from quantry.schemas.outputs import Budget
from quantry.schemas.recipe import Recipe


@dataclass(frozen=True)
class Intake:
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
    def simulated(self) -> bool:
        """This machine is not one that the target describes."""
        return self.target.device is None or self._needs_exact_kernels

    @cached_property
    def comparable(self) -> bool:
        return not is_random(self.upload.model)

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
            run_float_model(self._reference, Sample(feed), self._reference.output_names)
        if feed is not None and not shapes:
            return feed
        feed = synthetic_feed(self.upload.model, self.recipe.inputs, shapes, feed)
        try:
            self._reference.run(feed)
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

    def open(self, path: Path, threads: int = 1) -> CpuSession:
        """A stock session, unless this CPU would saturate where the target does not."""
        options = ort.SessionOptions()
        if self._needs_exact_kernels:
            options.add_session_config_entry("session.x64quantprecision", "1")
        return CpuSession(path, threads, options)

    def race(
        self, paths: Sequence[Path], seconds: float, opened: CpuSession | None = None
    ) -> list[Latency]:
        """Against the float model; nothing in a simulation. `opened` is the only path's session."""
        feed, threads = self.benchmark_feed, self.recipe.benchmark.threads
        if feed is None or self.simulated:
            return []
        sessions = [opened] if opened and threads == 1 else [self.open(p, threads) for p in paths]
        return race([self._reference, *sessions], feed, seconds, threads)[1:]

    @cached_property
    def _reference(self) -> CpuSession:
        return open_float_model(self.upload.path, self.recipe.benchmark.threads)

    @cached_property
    def _needs_exact_kernels(self) -> bool:
        return not self.target.pair_safe and saturates()
