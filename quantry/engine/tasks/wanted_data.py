"""What data to bring for a model, in words."""

from collections.abc import Iterable
from typing import NamedTuple

from quantry.engine.data.signature import Input
from quantry.engine.tasks.interface import Task
from quantry.files.wording import shape_text

_TEXT = {
    "samples": "Text: a .txt file with a sample on each line, or a CSV, TSV, JSON Lines or Parquet "
    "table with the column `text`, and `text_pair` if the model takes two texts.",
    "queries": "A CSV, TSV, JSON Lines or Parquet table with a query in the column `text` and a "
    "passage in `text_pair`, and several passages for each query.",
    "running": "Running text of 10,000 words or more in .txt files, or JSON Lines with `messages`.",
}
_PICTURES = "A folder of 100 pictures or more: JPEG, PNG, WebP, BMP or TIFF."
_SOUNDS = (
    "A folder of 32 recordings or more: WAV, FLAC, MP3 or Ogg files at any rate, with an optional "
    "metadata.csv."
)
_LABELS = {
    "classes": "Labels are optional: class folders, or a column `label` with names or numbers.",
    "text": "The right texts are optional: a column `label` or `transcription`.",
}
_MOST_INPUTS_NAMED = 8


class WantedData(NamedTuple):
    """Sentences on the data, and a name for it in a command."""

    sentences: list[str]
    file: str


def wanted_data(inputs: Iterable[Input], task: Task | None) -> WantedData:
    """Go by the model's folder if it has one, and otherwise by its inputs."""
    required = [one for one in inputs if one.required]
    if task and (raw := _raw_data(task, required)):
        return WantedData([raw[0], *filter(None, [_LABELS.get(task.labels)])], raw[1])
    if len(required) == 1 and _takes_pictures(required[0]):
        return WantedData([_PICTURES, "Arrays that are already prepared do as well."], "pictures/")
    named = ", ".join(f"{one.name} {shape_text(one.dims)}" for one in required[:_MOST_INPUTS_NAMED])
    said = f"Arrays or a table with {named}. `quantry record` can capture them."
    return WantedData([said], "samples.npz")


def _raw_data(task: Task, required: list[Input]) -> tuple[str, str] | None:
    configs, takes_tokens = task.setup.configs, any("input_ids" in one.name for one in required)
    if configs.voice or (configs.has("tokenizer.json") and takes_tokens):
        return _TEXT[task.text], "pairs.csv" if task.text == "queries" else "texts.txt"
    if configs.processor.sampling_rate:
        return _SOUNDS, "recordings/"
    if configs.processor.size or configs.model.pretrained_cfg:
        return _PICTURES, "pictures/"
    return None


def _takes_pictures(each: Input) -> bool:
    dims = each.dims or ()
    return len(dims) == 4 and (dims[1] in (1, 3) or dims[3] in (1, 3))
