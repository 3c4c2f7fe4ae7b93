"""`inspect`: what a dataset for a model must hold, and code that saves one."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Column, Table
from typer import Argument, Option

from quantry.api.sources import as_file
from quantry.cli.terminal import plain_console
from quantry.files.wording import shape_text
from quantry.reports.words import one_line, printable

if TYPE_CHECKING:
    from quantry.engine.data.signature import Input
    from quantry.engine.tensors.arrays import Array

_SNIPPET = """\
import numpy as np

rng = np.random.default_rng(0)


def sample():
    # These values are made up. Return a real input, prepared exactly as for inference.
    return {{
{inputs}
    }}


samples = [sample() for _ in range(32)]  # a few hundred real ones are best
arrays = {{f"{{n}}/{{name}}": one[name] for n, one in enumerate(samples) for name in one}}
np.savez("samples.npz", **arrays)"""


def inspect(
    model: Annotated[
        Path, Argument(help="A model's folder, an .onnx file, an archive, or hf://ORG/NAME.")
    ],
    snippet: Annotated[bool, Option("--snippet", help="Print only the Python code.")] = False,
) -> None:
    """Print what a model's folder holds and what data to bring, or else the model's inputs."""
    from quantry.engine.context import Context
    from quantry.engine.data.signature import model_inputs
    from quantry.engine.data.synthetic import synthetic_feed
    from quantry.engine.jobs.opening import open_upload
    from quantry.files.folders import is_folder, may_be_folder
    from quantry.schemas.recipe import Recipe

    with tempfile.TemporaryDirectory(prefix="quantry-") as scratch:
        path = as_file("model", model, Path(scratch, "hub"))
        if may_be_folder(path) and not snippet:
            from quantry.cli.folder_inspection import describe_folder

            shown = str(model).replace("hf:/", "hf://", 1)
            print(*map(printable, describe_folder(path, shown, Path(scratch))), sep="\n")
            if is_folder(path):
                return
            print()
        loaded = open_upload(path, [], Recipe(), Context(Path(scratch))).first.model
        inputs, feed = model_inputs(loaded, ()), synthetic_feed(loaded, (), {})
    if not snippet:
        table = Table(
            Column("Input", overflow="fold"), "Type", "Shape", "", box=None, pad_edge=False
        )
        for each in inputs.values():
            dtype = "string" if each.dtype.hasobject else each.dtype.name
            shape = one_line(shape_text(each.dims))
            table.add_row(one_line(each.name, 1000), dtype, shape, "optional" * each.optional)
        plain_console().print(table)
        print("\nAn axis with a name, or ?, may have any size. This saves a dataset for --data:\n")
    print(_SNIPPET.format(inputs="\n".join(_entry(inputs[name], feed[name]) for name in feed)))


def _entry(declared: "Input", example: "Array") -> str:
    """Write the snippet's line for one input."""
    name = declared.name
    key = json.dumps(name, ensure_ascii=False) if name.isprintable() else ascii(name)
    free = declared.dims != example.shape
    remark = f"  # {one_line(shape_text(declared.dims))}" if free else ""
    return f"        {key}: {_expression(example)},{remark}"


def _expression(example: "Array") -> str:
    """Write code for arrays like the example, with indices in range and masks kept whole."""
    import numpy as np

    shape, values = example.shape, example.ravel()
    dtype = "np.bool_" if example.dtype.kind == "b" else f"np.{example.dtype.name}"
    if example.dtype.hasobject:
        return f'np.full({shape}, "text")'
    if not values.size or (example.dtype.kind != "f" and (values == values[0]).all()):
        return f"np.full({shape}, {int(values[0]) if values.size else 0}, {dtype})"
    if not shape:
        return f"np.array({values[0]}, {dtype})"
    if example.dtype.kind == "f" and (values != values.round()).any():
        return f"rng.standard_normal({shape}).astype({dtype})"
    if (example == np.arange(shape[-1])).all():
        return f"np.broadcast_to(np.arange({shape[-1]}, dtype={dtype}), {shape})"
    return f"rng.integers({int(values.max()) + 1}, size={shape}).astype({dtype})"
