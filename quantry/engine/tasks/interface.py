"""What every task offers.

A task is the little program that a user would write around the model. Those that run it once on
each sample subclass `one_run.OneRunTask`, and those that run a loop subclass `loop.LoopTask`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from quantry.catalog.tasks import TaskRow
from quantry.engine.calibration.workload import TimedRun
from quantry.engine.context import Context
from quantry.engine.data.keys import with_usual_fills
from quantry.engine.data.raw.tokenizer import TOKENIZER_FILE, TextTokenizer
from quantry.engine.data.reader import read_samples
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.data.signature import Input, model_inputs
from quantry.engine.data.source import LabelKind, Processing, TextKind
from quantry.engine.data.split import USUAL_LIMITS
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.evaluation.application import Assessor, Probing, Sessions
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.tasks.budgets import TaskBudget
from quantry.errors import InputError
from quantry.files.configs import Configs
from quantry.files.layouts import Role
from quantry.schemas.admission import needs_labels
from quantry.schemas.outputs import OutputRule
from quantry.schemas.recipe import Recipe, SampleLimits

Play = Callable[[Sessions], Callable[[], object]]
"""Makes the action that is timed, for the float model's sessions or for a candidate's."""


@dataclass(frozen=True)
class TaskSetup:
    """What a job knows before it reads any data."""

    models: Mapping[Role, LoadedModel]
    configs: Configs
    recipe: Recipe
    context: Context

    @property
    def first(self) -> LoadedModel:
        """The part that takes the samples."""
        return next(iter(self.models.values()))


class Task(ABC):
    """Reads a task's data, says what each part is calibrated on, and judges candidates."""

    loops: ClassVar[bool] = False
    """A sample is more than one run of one model."""
    text: ClassVar[TextKind] = "samples"
    labels: ClassVar[LabelKind] = "none"

    def __init__(self, row: TaskRow, setup: TaskSetup, recognised: str) -> None:
        """Raises `InputError` if the model or the budget does not fit the task."""
        self.row, self.setup, self.context = row, setup, setup.context
        self.remarks = [recognised]
        """Sentences for the report, on what was recognised and how the task is run."""
        self.budget = TaskBudget.of(row, setup.recipe)
        self.prepare()

    def prepare(self) -> None:
        """Checks that the model fits the task, and works out how to run it."""
        if len(self.setup.models) > 1:
            raise self.mismatch(f"it runs one model, and this has {len(self.setup.models)} parts")

    def mismatch(self, why: str) -> InputError:
        """The error for a model that does not fit the task."""
        return InputError(
            "task_mismatch",
            f"The task {self.row.name} does not fit this model: {why}. {self.remarks[0]} To choose "
            "another, set `task` in the recipe.",
        )

    @property
    def sample_limits(self) -> SampleLimits:
        """The recipe's limits, or else the task's."""
        return SampleLimits(**self._usual_limits | self._asked_limits)

    @property
    def processing(self) -> Processing:
        """How raw data is prepared."""
        usual, asked, recipe = self._usual_limits, self._asked_limits, self.setup.recipe
        return Processing(
            self.setup.configs,
            recipe.columns,
            self.text,
            self.labels,
            needs_labels(recipe),
            most=sum(max(count, asked.get(use, 0)) for use, count in usual.items()),
            model_file=self.setup.first.path,
        )

    @property
    def _usual_limits(self) -> dict[str, int]:
        own = self.row.most_samples
        return dict(zip(USUAL_LIMITS, own, strict=True)) if own else dict(USUAL_LIMITS)

    @property
    def _asked_limits(self) -> dict[str, int]:
        return self.setup.recipe.samples.model_dump(exclude_none=True)

    @property
    def inputs(self) -> Mapping[str, Input]:
        """What each sample is made to hold."""
        return with_usual_fills(model_inputs(self.setup.first.model, self.setup.recipe.inputs))

    @cached_property
    def tokenizer(self) -> TextTokenizer | None:
        """The folder's tokenizer, if it has one."""
        configs = self.setup.configs
        return TextTokenizer(configs) if configs.has(TOKENIZER_FILE) else None

    def read(self, path: Path) -> Samples:
        """Opens a dataset as the task's samples."""
        return read_samples(
            path, self.setup.first.model, self.inputs, self.context, self.processing
        )

    def output_rules(self) -> list[OutputRule]:
        """How the outputs of the task's parts are read when their layers are weighed."""
        return []

    def steadied(self, path: Path, opener: Callable[[Path], DeviceSession]) -> DeviceSession:
        """Opens a part so that its answers repeat."""
        return opener(path)

    def calibration_samples(self, floats: Sessions, samples: Samples) -> Samples:
        """What to calibrate on, given the user's samples for that."""
        return samples

    def part_samples(self, floats: Sessions, samples: Samples) -> list[Samples]:
        """For each part, the runs that it makes on these samples."""
        return [samples]

    def probing(self, part: int, floats: Sessions, samples: Samples) -> Probing | None:
        """How to weigh a part's layers on the task's samples. None goes by the part's outputs."""
        return None

    def timed_runs(self, floats: Sessions, sample: Sample) -> list[list[TimedRun]]:
        """For each part, its runs on this sample."""
        return [[TimedRun(sample.feed)]]

    def plays(self, floats: Sessions, sample: Sample) -> Mapping[str, Play]:
        """What to time, by name. With none, one run of the model is timed."""
        return {}

    @abstractmethod
    def judge(self, floats: Sessions, samples: Samples) -> Assessor:
        """A judge of candidates on these samples."""


def only(inputs: Mapping[str, Input], name: str) -> dict[str, Input]:
    """The inputs with all but one made optional, for a task that makes the others itself."""
    spare = {key: replace(one, optional=True, fill=None) for key, one in inputs.items()}
    return spare | {name: inputs[name]}
