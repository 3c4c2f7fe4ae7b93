"""`inspect` for a model's folder: what was recognised, and what data to bring."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from quantry.engine.context import Context
from quantry.engine.jobs.opening import open_upload
from quantry.engine.tasks.wanted_data import wanted_data
from quantry.reports.words import file_size, one_line
from quantry.schemas.recipe import Recipe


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
    sentences, example = wanted_data(task.inputs.values(), task)
    yield from ("", "Data to bring:", *(f"  {one_line(sentence, 1000)}" for sentence in sentences))
    keys = ", ".join(task.row.metrics or task.row.output_metrics)
    usual = ",".join(
        f"{k}={v:g}" for k, v in task.budget.whole.model_dump(exclude_none=True).items()
    )
    yield from ("", f"Budget keys: {keys}. With the default budget spelled out:")
    yield f"  quantry quantize {shlex.quote(shown)} --data {example} --budget {usual} -o quantized/"
