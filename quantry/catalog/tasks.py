"""The tasks that a model can be judged on, end to end.

A row says how a task is recognised, what data it takes and which budget applies. How it runs and
is measured is the business of its module, which subclasses `quantry.engine.tasks.interface.Task`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

_MODULES = "quantry.engine.tasks"


@dataclass(frozen=True)
class TaskRow:
    """One kind of work that a model does."""

    name: str
    description: str
    module: str
    """Its class, as `module:name`."""
    architectures: str | None = None
    """A regular expression for the end of a name in `architectures`, in a model's config.json.

    A task that has none is told by the model's files, inputs or outputs.
    """
    metrics: tuple[str, ...] = ()
    """The budget keys that the task measures itself."""
    output_metrics: tuple[str, ...] = ()
    """The keys that it takes from its main output. With any, every key of an output applies too."""
    default: Mapping[str, float] = field(default_factory=dict)
    """The budget of scheme `auto`. If it is empty, the scheme's own SQNR applies."""
    collapse: Mapping[str, float] = field(default_factory=dict)
    """The budget of a named scheme, and the limits that any other budget implies."""
    most_samples: tuple[int, int, int] | None = None
    """For calibration, the search and the verdict, where a sample is a whole loop of runs."""
    agreement: str = ""
    """What `agreement` means here, as words that follow "This is"."""


# The budgets are judgements. A default allows what users of the task usually accept from 8 bits,
# and a collapse is what no user would accept.
_ROWS = (
    TaskRow(
        "classification",
        "It picks a class for a text, a picture or a sound, or the span that answers a question.",
        f"{_MODULES}.classification:Classification",
        r"(Sequence|Image|Audio)Classification\w*|QuestionAnswering",
        output_metrics=("agreement", "accuracy_drop"),
        agreement="the share of samples that get the same class from both models",
    ),
    TaskRow(
        "token-classification",
        "It picks a class for each token of a text.",
        f"{_MODULES}.classification:Classification",
        "TokenClassification|MaskedLM",
        output_metrics=("agreement", "accuracy_drop"),
        agreement="the share of tokens that get the same class from both models",
    ),
    TaskRow(
        "embedding",
        "It turns a text or a picture into a vector, by which similar ones are found.",
        f"{_MODULES}.embedding:Embedding",
        metrics=("recall", "cosine"),
        output_metrics=("sqnr_db",),
        default={"recall": 0.95, "cosine": 0.99},
        collapse={"recall": 0.6, "cosine": 0.9},
    ),
    TaskRow(
        "ranking",
        "It scores how well each passage answers a query.",
        f"{_MODULES}.ranking:Ranking",
        metrics=("agreement", "rank_correlation"),
        output_metrics=("sqnr_db",),
        default={"agreement": 0.9, "rank_correlation": 0.97},
        collapse={"agreement": 0.5, "rank_correlation": 0.8},
        agreement="the share of queries for which both models put the same passage first",
    ),
    TaskRow(
        "text-generation",
        "It continues a text, one token at a time.",
        f"{_MODULES}.language:TextGeneration",
        "CausalLM|LMHeadModel",
        metrics=("kl", "agreement", "perplexity_ratio"),
        default={"kl": 0.05},
        collapse={"kl": 0.7},
        most_samples=(64, 16, 48),
        agreement="the share of positions at which both models would write the same token",
    ),
    TaskRow(
        "speech-to-text",
        "It transcribes speech.",
        f"{_MODULES}.transcription:transcriber",
        "ForCTC",
        metrics=("wer",),
        default={"wer": 0.05},
        collapse={"wer": 0.3},
        most_samples=(32, 32, 128),
    ),
    TaskRow(
        "text-to-text",
        "It translates, summarises or answers a text.",
        f"{_MODULES}.generation:Generation",
        metrics=("wer",),
        default={"wer": 0.1},
        collapse={"wer": 0.5},
        most_samples=(96, 64, 256),
    ),
    TaskRow(
        "image-to-text",
        "It reads or describes a picture.",
        f"{_MODULES}.generation:Generation",
        metrics=("wer",),
        default={"wer": 0.1},
        collapse={"wer": 0.5},
        most_samples=(32, 32, 128),
    ),
    TaskRow(
        "text-to-speech",
        "It speaks a text.",
        f"{_MODULES}.speech:TextToSpeech",
        "VitsModel",
        metrics=("spectral_distance",),
        default={"spectral_distance": 2.0},
        collapse={"spectral_distance": 6.0},
        most_samples=(32, 24, 64),
    ),
    TaskRow(
        "detection",
        "It finds objects in a picture, each with a box and a class.",
        f"{_MODULES}.detection:Detection",
        "ObjectDetection",
        output_metrics=("agreement",),
        default={"agreement": 0.9},
        collapse={"agreement": 0.6},
        agreement="the share of objects that both models find, in one class and place",
    ),
    TaskRow(
        "segmentation",
        "It picks a class for each pixel.",
        f"{_MODULES}.segmentation:Segmentation",
        "SemanticSegmentation",
        metrics=("agreement",),
        output_metrics=("sqnr_db",),
        default={"agreement": 0.9},
        collapse={"agreement": 0.6},
        agreement="the overlap of the two models' masks, averaged over the classes",
    ),
    TaskRow(
        "streaming",
        "It works through a stream in steps, and carries a state from each to the next.",
        f"{_MODULES}.streaming:Streaming",
        output_metrics=("sqnr_db", "agreement"),
        most_samples=(64, 64, 256),
    ),
    TaskRow(
        "tensors",
        "It does anything else, and is judged by its outputs alone.",
        f"{_MODULES}.one_run:OneRunTask",
        output_metrics=("sqnr_db",),
    ),
)

TASKS: Mapping[str, TaskRow] = {row.name: row for row in _ROWS}

if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal[tuple(TASKS)]
