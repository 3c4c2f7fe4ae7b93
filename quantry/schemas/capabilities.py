"""The catalog's tables, as `/v1/capabilities` publishes them."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from quantry.catalog.data_formats import DATA_FORMATS
from quantry.catalog.devices import DEVICES
from quantry.catalog.forms import FLOAT32, FORMS, forms_where
from quantry.catalog.metrics import METRICS
from quantry.catalog.operators import OPERATORS
from quantry.catalog.schemes import SCHEMES, schemes_of
from quantry.catalog.targets import TARGETS
from quantry.catalog.tasks import TASKS

_FORMS_WITHOUT_WEIGHTS = forms_where(
    lambda row: row.family in ("static", "floats") and row.activations != FLOAT32
)
"""The forms of an operator that has no weights: those that change how activations are stored."""


class _Published(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def of(cls, row: object) -> Self:
        """Copy the published fields from a row of the catalog."""
        return cls.model_validate(row)


class SchemeCapability(BaseModel):
    """A value of a recipe's `scheme`."""

    name: str
    description: str
    needs_data: bool
    default_sqnr_db: float = Field(description="The budget that applies if the recipe sets none.")


class TargetCapability(BaseModel):
    """A value of a recipe's `target`, with the schemes that it can run."""

    name: str
    description: str
    schemes: list[str]
    simulated: bool = Field(description="No device runs it, so its results have no latency.")
    device: str | None = Field(default=None, description="A job for it runs there by default.")


class OperatorCapability(BaseModel):
    """An ONNX operator type, with the forms that its nodes can take."""

    name: str
    forms: list[str]


class NumbersCapability(_Published):
    """How a form represents a layer's weights, or its activations."""

    type: str
    bits: int
    granularity: str | None = Field(description="What shares one scale. Floats have no scale.")


class FormCapability(_Published):
    """One way to store and compute a layer, as a report's `layers` name it."""

    name: str
    family: str
    description: str
    weights: NumbersCapability
    activations: NumbersCapability
    outliers: int = Field(description="How many input channels are multiplied in float32.")
    folded: bool = Field(description="The weights become float32 when the model is loaded.")
    least_opset: int = Field(description="The lowest ONNX opset in which it can be written.")


class MetricCapability(_Published):
    """One figure that says how near an output is to the float model's."""

    name: str
    label: str
    description: str
    family: str
    bound: str = Field(description="`floor` if more is better, and `ceiling` if less is.")
    needs: str = Field(description="What an output must have for the metric to apply.")
    unit: str = Field(description="`dB`, `%`, `pt` or empty. `%` and `pt` are stored as shares.")
    decimals: int | None = Field(description="How many to show. Null means 3 significant digits.")
    perfect: float | None = Field(description="Its value for equal outputs, unless it is an SQNR.")
    in_budget: bool = Field(description="Whether a budget can set a limit on it.")
    least: float | None = Field(description="The lowest limit that a budget may set.")
    most: float | None = Field(description="The highest limit that a budget may set.")


class DataFormatCapability(_Published):
    """One way to lay samples out in files."""

    name: str
    label: str
    description: str
    extensions: list[str] = Field(description="The usual ones. A file's content decides.")


class TaskCapability(_Published):
    """A value of a recipe's `task`."""

    name: str
    description: str
    metrics: list[str] = Field(description="The budget keys that the task measures itself.")
    output_metrics: list[str] = Field(description="The keys that it takes from its main output.")
    default: dict[str, float] = Field(description="The budget of `auto`, if the task has its own.")
    agreement: str = Field(description="What `agreement` counts in this task, if it has a meaning.")


class DeviceCapability(_Published):
    """A runtime that can run a model. `/v1/workers` says which are on offer now."""

    name: str
    description: str
    needs: str = Field(description="What a worker must have installed. Empty if it is built in.")
    gpu: bool
    timed: bool = Field(description="Whether reports give a latency on it.")


class EngineCapabilities(BaseModel):
    """Everything that a recipe or a report can name."""

    schemes: list[SchemeCapability]
    targets: list[TargetCapability]
    operators: list[OperatorCapability]
    forms: list[FormCapability]
    metrics: list[MetricCapability]
    data_formats: list[DataFormatCapability]
    tasks: list[TaskCapability]
    device_details: list[DeviceCapability]


def engine_capabilities() -> EngineCapabilities:
    """Gather the rows of every table of the catalog."""
    return EngineCapabilities(
        schemes=[
            SchemeCapability(
                name=name,
                description=row.description,
                needs_data=row.needs_data,
                default_sqnr_db=row.default_sqnr_db,
            )
            for name, row in SCHEMES.items()
        ],
        targets=[
            TargetCapability(
                name=name,
                description=row.description,
                schemes=list(schemes_of(row)),
                simulated=row.device is None,
                device=row.device,
            )
            for name, row in TARGETS.items()
        ],
        operators=[
            OperatorCapability(name=name, forms=list(row.forms or _FORMS_WITHOUT_WEIGHTS))
            for name, row in OPERATORS.items()
        ],
        forms=[FormCapability.of(row) for row in FORMS.values()],
        metrics=[MetricCapability.of(row) for row in METRICS.values()],
        data_formats=[DataFormatCapability.of(row) for row in DATA_FORMATS.values()],
        tasks=[TaskCapability.of(row) for row in TASKS.values()],
        device_details=[DeviceCapability.of(row) for row in DEVICES.values()],
    )
