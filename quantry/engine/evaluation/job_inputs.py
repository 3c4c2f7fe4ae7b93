"""What a job was given, read and checked before any heavy work."""

from dataclasses import dataclass
from functools import cached_property

from quantry.catalog.targets import Target
from quantry.engine.accuracy.float_model import repeats_itself
from quantry.engine.accuracy.judge import Judge, Wrap
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.data.split import Splits
from quantry.engine.evaluation.float_baseline import FloatBaseline
from quantry.engine.evaluation.in_batches import Batches
from quantry.engine.graph.inspect import is_random
from quantry.engine.loops.decoder import Decoder, Stage
from quantry.engine.loops.stepping import ThroughCache, can_step, sound_schedule
from quantry.engine.model_io.load import LoadedModel
from quantry.schemas.outputs import Budget
from quantry.schemas.recipe import Recipe


@dataclass(frozen=True)
class JobInputs:
    """One model of a job, with its own samples and recipe."""

    upload: LoadedModel
    splits: Splits
    recipe: Recipe
    baseline: FloatBaseline
    context: Context
    name: str = ""
    """Its file's name, in a job whose model has several."""

    @cached_property
    def target(self) -> Target:
        """What the model is made for."""
        return self.recipe.target_row

    @property
    def budget(self) -> Budget:
        """The recipe's budget, or its scheme's."""
        return self.recipe.budget or self.recipe.usual_budget

    @cached_property
    def comparable(self) -> bool:
        """Whether runs on the verdict's samples repeat, so that two models can be compared."""
        return self._repeats(self.splits.verdict)

    def judge(self, samples: Samples) -> Judge | None:
        """A judge of candidates on these samples, or None if nothing can be compared on them."""
        repeats = self.comparable if samples is self.splits.verdict else self._repeats(samples)
        if not samples or not repeats:
            return None
        upload, recipe = self.upload, self.recipe
        given = upload.model, upload.path, samples, self.budget, recipe.outputs, self.context
        wrap = self.through_cache if samples is self.splits.verdict else None
        return Judge(*given, recipe.strict, wrap) if wrap else Judge(*given, recipe.strict)

    def batches(self, samples: Samples) -> Batches | None:
        """The samples in batches, if `benchmark.shapes` times the model on those."""
        timed = self.baseline.feed if self.recipe.benchmark.shapes else None
        if not (timed and samples) or Decoder.of(self.upload.model):
            return None
        batches = Batches.of(samples, samples[0].feed, timed)
        if batches is None or batches.are_sound(self.baseline.session):
            return batches
        self.context.warn(
            "judged_unbatched",
            "The samples were judged one at a time, although `benchmark.shapes` is larger along "
            "the first axis: the float model does not treat that axis as a batch.",
        )
        return None

    @cached_property
    def through_cache(self) -> Wrap | None:
        """If the verdict's samples leave a decoder's cache empty, this runs them through it."""
        samples, decoder = self.splits.verdict, Decoder.of(self.upload.model)
        if not (samples and decoder and self.comparable and can_step(decoder, samples[0].feed)):
            return None
        stage = Stage(decoder, self.baseline.session)
        if not (schedule := sound_schedule(stage, stage, samples[0].feed)):
            return None
        return lambda session: ThroughCache(session, decoder, schedule)

    def _repeats(self, samples: Samples) -> bool:
        """Samples may silence random operators, as a noise scale of 0 does, but each one must."""
        if not is_random(self.upload.model):
            return True
        return bool(samples) and all(repeats_itself(self.baseline.session, one) for one in samples)
