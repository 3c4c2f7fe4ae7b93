"""The measured parts of a report."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict, Field, create_model

from quantry.catalog.metrics import OUTPUT_METRICS

_INTERVALS = "These are the 95% confidence intervals, by metric."
_OF_THE_GROUP = "This is the output's metric of the same name, for these channels alone."


class Reported(BaseModel):
    """A part of a report. It is written as strict JSON, and keeps a later release's fields."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class ChannelGroup(Reported):
    """Channels so much smaller than their neighbours that the output's total would hide them."""

    axis: int = Field(description="The channels lie along this axis.")
    channels: str = Field(description="These are ranges with both ends included, such as `4-83`.")
    sqnr_db: float = Field(description="This is the SQNR of these channels alone.")
    cosine: float = Field(description="This is the cosine similarity of these channels alone.")
    centred_sqnr_db: float | None = Field(default=None, description=_OF_THE_GROUP)
    median_sample_sqnr_db: float | None = Field(default=None, description=_OF_THE_GROUP)
    p5_sample_sqnr_db: float | None = Field(default=None, description=_OF_THE_GROUP)
    p1_sample_sqnr_db: float | None = Field(default=None, description=_OF_THE_GROUP)
    intervals: dict[str, tuple[float, float]] = Field(default={}, description=_INTERVALS)
    missed: list[str] = Field(default=[], description="These metrics missed their limits.")


class WorstSample(Reported):
    """One of the samples on which an output is furthest from the float model's."""

    position: int = Field(
        description="This is its position, from 0, in the data that gave the verdict."
    )
    sqnr_db: float | None = Field(
        default=None, description="This is its SQNR, if the output holds amounts."
    )
    agreement: float | None = Field(
        default=None, description="Otherwise, this is the share of its values that are equal."
    )


class _Named(Reported):
    name: str = Field(description="This is the output's name.")

    if TYPE_CHECKING:

        def __getattr__(self, metric: str) -> float | None: ...


# An output has a field for each of the catalog's rows, which mypy cannot follow.
if TYPE_CHECKING:
    _Figures = _Named
else:
    _Figures = create_model(
        "_Figures",
        __base__=_Named,
        **{
            name: (float | None, Field(default=None, description=row.description))
            for name, row in OUTPUT_METRICS.items()
        },
    )


class OutputMetrics(_Figures):
    """How near one output is to the float model's. A metric that does not apply is null."""

    float_accuracy: float | None = Field(
        default=None, description="This is the share of the labels that the float model gets right."
    )
    intervals: dict[str, tuple[float, float]] = Field(default={}, description=_INTERVALS)
    budget: dict[str, float] = Field(
        default={}, description="These limits of the budget applied to the output."
    )
    missed: list[str] = Field(
        default=[],
        description="The output, or a group of its channels, missed the limits of these metrics. "
        "They may be implied ones. `finite` and `shape` stand for a broken output.",
    )
    groups: list[ChannelGroup] = Field(
        default=[], description="These groups of channels were also held to the limits apart."
    )
    class_axis: int | None = Field(
        default=None, description="This axis was read as one score for each class."
    )
    mask: str | None = Field(
        default=None, description="This input marked the positions that count."
    )
    threshold: float | None = Field(
        default=None, description="Each value was read as a yes above this, and otherwise a no."
    )
    noise_floor_db: float | None = Field(
        default=None,
        description="This is the float model's SQNR against itself, after a change the size of a "
        "rounding error. No quantized model can be expected to come nearer.",
    )
    worst_samples: list[WorstSample] = Field(
        default=[], description="These samples have the most error, and the worst comes first."
    )


class Size(Reported):
    """The bytes that the two models take on disk, external data included."""

    float_bytes: int = Field(description="This is the size of the uploaded model.")
    bytes: int = Field(description="This is the size of the quantized model.")
    ratio: float = Field(description="The quantized model is this many times smaller.")
    bits_per_weight: float | None = Field(
        default=None,
        description="The quantized model has this many bits for each weight, with its scales and "
        "its graph included. A tied weight counts once.",
    )
    loaded_bytes: int | None = Field(
        default=None,
        description="Its weights take this many bytes once ONNX Runtime has loaded them. A run "
        "needs more, for its activations and its cache. It is null for other runtimes.",
    )


class Latency(Reported):
    """The time of one run, with the two models timed in turns."""

    float_ms: float = Field(description="The float model takes this many milliseconds.")
    ms: float = Field(description="The quantized model takes this many milliseconds.")
    speedup: float = Field(description="The quantized model is this many times as fast.")
    threads: int = Field(description="Both models ran on this many threads.")
    interval: tuple[float, float] | None = Field(
        default=None, description="This is the 95% confidence interval of `speedup`."
    )


class Device(Reported):
    """The runtime and the hardware that a model was verified on."""

    name: str = Field(description="This is the name by which a job asks for the device.")
    runtime: str | None = Field(default=None, description="This library ran the model.")
    version: str | None = Field(default=None, description="This is the runtime's version.")
    processor: str | None = Field(default=None, description="This is the CPU's or GPU's model.")
    architecture: str | None = Field(
        default=None, description="This is the processor's family, such as `x86_64`."
    )
    flags: list[str] = Field(
        default=[], description="These are its instruction sets that matter to quantization."
    )
    saturates: bool | None = Field(
        default=None,
        description="This is true if it adds pairs of 8-bit products in a saturating int16.",
    )


class Requirements(Reported):
    """What a runtime needs in order to run the model."""

    onnxruntime: str = Field(
        description="This is the oldest release of ONNX Runtime that will do, such as `1.18`. "
        "None before 1.16 is considered."
    )
    reason: str | None = Field(
        default=None, description="This is what the release before it lacks, or runs badly."
    )
    opset: int = Field(description="The model uses this version of ONNX's operators.")
    ir_version: int = Field(description="The model's file has this version of ONNX's format.")


class Offload(Reported):
    """How much of a model an accelerator's provider takes. The rest runs on the CPU."""

    nodes: int = Field(description="The runtime has this many nodes, after optimising the graph.")
    taken: int = Field(description="The provider takes this many of them.")
    share: float = Field(description="This is the share of the nodes that it takes.")
    left: dict[str, int] = Field(
        default={}, description="This many nodes of each operator are left to the CPU."
    )
