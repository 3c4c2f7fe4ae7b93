"""`inspect` for a model's folder: what was recognised, and what data to bring."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from quantry.engine.context import Context
from quantry.engine.jobs.opening import open_upload
from quantry.engine.tasks.interface import Task
from quantry.files.wording import shape_text
from quantry.reports.words import file_size, one_line
from quantry.schemas.recipe import Recipe

_TEXT = {
    "samples": "Text: a .txt file with a sample on each line, or a CSV, TSV, JSON Lines or Parquet "
    "table with the column `text`, and `text_pair` if the model takes two texts.",
    "queries": "A CSV, TSV, JSON Lines or Parquet table with a query in the column `text` and a "
    "passage in `text_pair`, and several passages for each query.",
    "running": "Running text of 10,000 words or more in .txt files, or JSON Lines with `messages`.",
}
_LABELS = {
    "classes": "Labels are optional: class folders, or a column `label` with names or numbers.",
    "text": "The right texts are optional: a column `label` or `transcription`.",
}


def describe_folder(path: Path, shown: str, scratch: Path) -> Iterator[str]:
    """Yield the lines to print. `shown` is the model as the user named it."""
    upload = open_upload(path, [], Recipe(), Context(scratch), as_folder=True)
    assert upload.task and upload.folder
    task, layout = upload.task, upload.folder.layout
    yield from (" ".join(task.remarks), task.row.description, "", "Parts:")
    for role, name in layout.parts.items():
        yield f"  {one_line(name)}: the {role}, {file_size(upload.models[role].bytes)}"
    for name, part in layout.alternatives.items():
        yield f"  {one_line(name)}: another form of {one_line(part)}, which is left out"
    yield from (f"  {one_line(name)}: not run, and copied as it is" for name in layout.others)
    data, example = _data(task)
    yield from ("", "Data to bring:", f"  {data}")
    if task.labels in _LABELS and example != "samples.npz":
        yield f"  {_LABELS[task.labels]}"
    keys = ", ".join(task.row.metrics or task.row.output_metrics)
    usual = ",".join(
        f"{k}={v:g}" for k, v in task.budget.whole.model_dump(exclude_none=True).items()
    )
    yield from ("", f"Budget keys: {keys}. With the default budget spelled out:")
    yield f"  quantry quantize {shlex.quote(shown)} --data {example} --budget {usual} -o quantized/"


def _data(task: Task) -> tuple[str, str]:
    """A sentence on the data, and a name for it in a command."""
    configs, required = task.setup.configs, [one for one in task.inputs.values() if one.required]
    names = {one.name for one in required}
    if configs.voice or (configs.has("tokenizer.json") and any("input_ids" in n for n in names)):
        return _TEXT[task.text], "pairs.csv" if task.text == "queries" else "texts.txt"
    if configs.processor.sampling_rate:
        kinds = "WAV, FLAC, MP3 or Ogg files at any rate, with an optional metadata.csv"
        return f"A folder of 32 recordings or more: {kinds}.", "recordings/"
    if configs.processor.size or configs.model.pretrained_cfg:
        return "A folder of 100 pictures or more: JPEG, PNG, WebP, BMP or TIFF.", "pictures/"
    inputs = ", ".join(f"{one_line(one.name)} {one_line(shape_text(one.dims))}" for one in required)
    return f"Arrays or a table with {inputs}. `quantry record` can capture them.", "samples.npz"
