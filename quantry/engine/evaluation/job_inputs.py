"""What a job was given, read and checked before any heavy work."""

import time
from dataclasses import dataclass, field
from functools import cached_property

from quantry.catalog.targets import TARGETS, Target
from quantry.engine.accuracy.float_model import repeats_itself
from quantry.engine.accuracy.judge import Judge
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.data.split import Splits
from quantry.engine.evaluation.float_baseline import FloatBaseline
from quantry.engine.graph.inspect import is_random
from quantry.engine.model_io.load import LoadedModel
from quantry.schemas.outputs import Budget
from quantry.schemas.recipe import Recipe, default_budget


@dataclass(frozen=True)
class JobInputs:
    """A job's model, samples and recipe. Only the job's flow and its report take them whole."""

    upload: LoadedModel
    splits: Splits
    recipe: Recipe
    baseline: FloatBaseline
    context: Context
    started: float = field(default_factory=time.monotonic)

    @property
    def target(self) -> Target:
        """What the model is made for."""
        return TARGETS[self.recipe.target]

    @property
    def budget(self) -> Budget:
        """The recipe's budget, or its scheme's."""
        return self.recipe.budget or default_budget(self.recipe.scheme)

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
        rules, strict = recipe.outputs, recipe.strict
        return Judge(upload.model, upload.path, samples, self.budget, rules, self.context, strict)

    def _repeats(self, samples: Samples) -> bool:
        """Samples may silence random operators, as a noise scale of 0 does, but each one must."""
        if not is_random(self.upload.model):
            return True
        return bool(samples) and all(repeats_itself(self.baseline.session, one) for one in samples)
