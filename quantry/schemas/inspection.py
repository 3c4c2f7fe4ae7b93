"""Looking at a model and its samples before any job is queued."""

from pydantic import BaseModel, ConfigDict, Field

from quantry.schemas.job import JobError
from quantry.schemas.measurements import Reported
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import Notice, SampleCounts
from quantry.schemas.requests import Id
from quantry.schemas.task_report import FolderPart, ShownSample


class InspectionRequest(BaseModel):
    """The files and the recipe of a job that is being prepared."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: Id = Field(description="The id of the float model.")
    dataset: Id | None = Field(default=None, description="The id of the samples, if there are any.")
    evaluation: Id | None = Field(
        default=None, description="The id of the samples for the verdict."
    )
    profile: Id | None = Field(default=None, description="The id of a profile.")
    recipe: Recipe = Recipe()


class TensorDescription(Reported):
    """An input or an output."""

    name: str = Field(description="This is the tensor's name.")
    type: str = Field(description="This is the type of its values, such as `float32`.")
    shape: list[int | str | None] | None = Field(
        description="These are its sizes. A free axis has a name, or is null."
    )


class Preview(ShownSample):
    """One sample as the model will get it."""

    tokens: list[str] = Field(default=[], description="These are the first tokens of a text.")
    tensors: list[TensorDescription] = Field(description="These are the inputs that it becomes.")
    values: list[str] = Field(default=[], description="These are the first input's first values.")


class Inspection(Reported):
    """What was recognised in a model, and whether a job could start on these samples."""

    task: str | None = Field(
        default=None, description="This is the model's task. A lone model has none unless asked."
    )
    recognised: list[str] = Field(
        default=[], description="These sentences say what was recognised, and from what."
    )
    parts: list[FolderPart] = Field(default=[], description="These are the folder's ONNX files.")
    inputs: list[TensorDescription] = Field(default=[], description="The first part takes these.")
    outputs: list[TensorDescription] = Field(default=[], description="The last part gives these.")
    data: list[str] = Field(default=[], description="These sentences say what data to bring.")
    budget_keys: list[str] = Field(
        default=[], description="These keys of a budget suit the model, the best first."
    )
    default_budget: dict[str, float] = Field(
        default={}, description="This budget applies if the recipe sets none."
    )
    sample_count: int | None = Field(default=None, description="The dataset has so many samples.")
    samples: SampleCounts | None = Field(
        default=None, description="A `quantize` job would use so many samples for each purpose."
    )
    previews: list[Preview] = Field(default=[], description="These are the first samples.")
    warnings: list[Notice] = Field(default=[], description="A job would warn of these things.")
    problem: JobError | None = Field(
        default=None, description="A job would fail with this error. It is null if none was found."
    )
