"""What a report says about the model's task, its files, and the user's own check."""

from pydantic import Field

from quantry.schemas.measurements import Latency, Reported


class TaskMetric(Reported):
    """One figure by which the quantized model is compared with the float one, end to end."""

    value: float = Field(description="This is the measured figure.")
    interval: tuple[float, float] | None = Field(
        default=None, description="This is the 95% confidence interval of `value`."
    )
    limit: float | None = Field(default=None, description="This limit applied to it, if any.")
    held: bool | None = Field(default=None, description="This is false if the limit was missed.")


class TaskScore(Reported):
    """How well each model does by itself, on the data's labels or text."""

    float_value: float = Field(description="This is the float model's score.")
    value: float = Field(description="This is the quantized model's score.")


class Box(Reported):
    """An object that a model found in a picture."""

    label: str = Field(description="This names its class.")
    score: float = Field(description="The model is this sure of it, from 0 to 1.")
    corners: tuple[float, float, float, float] = Field(
        description="These are its left, top, right and bottom, as shares of the picture's sides."
    )


class ShownSample(Reported):
    """A sample as people see it."""

    sample: str = Field(description="This names the sample in the data, or quotes its start.")
    label: str | None = Field(default=None, description="This is the data's right answer, if any.")
    picture: str | None = Field(
        default=None, description="This is the picture that the model gets, as a JPEG in base64."
    )
    sound: str | None = Field(
        default=None, description="This is the start of the recording, as an MP3 in base64."
    )


class ChangedExample(ShownSample):
    """A sample with both models' answers."""

    float_answer: str = Field(description="This is what the float model answers.")
    answer: str = Field(description="This is what the quantized model answers.")
    change: float = Field(description="This says how far the answers are apart. More is worse.")
    float_boxes: list[Box] | None = Field(
        default=None, description="The float model finds these objects in the picture."
    )
    boxes: list[Box] | None = Field(
        default=None, description="The quantized model finds these objects in the picture."
    )
    float_speech: str | None = Field(
        default=None, description="This is the start of the float model's speech, like `sound`."
    )
    speech: str | None = Field(
        default=None, description="This is the start of the quantized model's speech."
    )


class FolderPart(Reported):
    """One ONNX file of a model's folder, and what became of it."""

    name: str = Field(description="This is the file's path in the folder.")
    role: str | None = Field(
        default=None, description="The task runs the file in this role, or else not at all."
    )
    fate: str = Field(description="This sentence says what became of the file.")
    float_bytes: int | None = Field(default=None, description="This was its size.")
    bytes: int | None = Field(default=None, description="This is its size in the result.")


class TaskReport(Reported):
    """How the model does at its task."""

    name: str = Field(description="This is the task's name.")
    recognised: list[str] = Field(
        default=[], description="These sentences say what was recognised, and from what."
    )
    metrics: dict[str, TaskMetric] = Field(
        default={}, description="These compare the two models, by the budget's keys."
    )
    scores: dict[str, TaskScore] = Field(
        default={}, description="These are both models' own scores, such as `accuracy`."
    )
    examples: list[ChangedExample] = Field(
        default=[], description="These samples changed most, and the worst comes first."
    )
    latencies: dict[str, Latency] = Field(
        default={}, description="These time the steps of a loop: `first_token` and `next_token`."
    )
    parts: list[FolderPart] = Field(default=[], description="These are the folder's ONNX files.")


class CheckTry(Reported):
    """One run of the user's own check."""

    extra_accuracy_db: float = Field(description="The recipe had this `extra_accuracy_db`.")
    passed: bool = Field(description="This is true if the check accepted the model.")


class OwnCheck(Reported):
    """What the user's own evaluation said. Only the client that ran it adds this."""

    passed: bool = Field(description="This is true if it accepted the model that was written.")
    tries: list[CheckTry] = Field(description="These are the models that it saw, in order.")
