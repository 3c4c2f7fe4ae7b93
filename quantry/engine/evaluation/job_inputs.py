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

# So many samples are run twice, to see whether a model's random operators are silent. A judgement.
_REPEATED = 8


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
        """Whether runs repeat. Samples may silence random operators, as a noise scale of 0 does."""
        if not is_random(self.upload.model):
            return True
        samples = self.splits.verdict.first(_REPEATED)
        return bool(samples) and all(repeats_itself(self.baseline.session, one) for one in samples)

    def judge(self, samples: Samples) -> Judge | None:
        """A judge of candidates on these samples, or None if nothing can be compared on them."""
        if not samples or not self.comparable:
            return None
        model, rules = self.upload.model, self.recipe.outputs
        return Judge(model, self.upload.path, samples, self.budget, rules, self.context)
