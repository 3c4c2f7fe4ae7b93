"""Fitting a job to where its result will run: fixed shapes, and the release of its agents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx_ir as ir

from quantry.catalog.devices import is_agent
from quantry.catalog.runtimes import NEWEST, OLDEST, number
from quantry.engine.data.signature import Shape, declared_dims, fits, model_inputs
from quantry.engine.devices.registry import get_device
from quantry.engine.graph.inspect import values
from quantry.engine.graph.name_patterns import matching
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.jobs.opening import Upload, upload_of
from quantry.engine.model_io.load import LoadedModel, load_model
from quantry.engine.model_io.save import save_model
from quantry.errors import InputError
from quantry.files.wording import shape_text
from quantry.schemas.recipe import Recipe

# A judgement: enough samples to find the longest usual text, and quick to read.
_SURVEYED_SAMPLES = 512


def for_agents(recipe: Recipe, devices: Sequence[str]) -> Recipe:
    """Unless the recipe names a release of ONNX Runtime, take that of its oldest agent."""
    agents = (get_device(name).describe() for name in filter(is_agent, devices))
    oldest = min((number(str(one.version)) for one in agents), default=number(NEWEST))
    if recipe.runtime_version or oldest >= number(NEWEST):
        return recipe
    version = ".".join(map(str, max(oldest, number(OLDEST))))
    return recipe.model_copy(update={"runtime_version": version})


def with_fixed_shapes(upload: Upload, data: Sequence[Path]) -> Upload:
    """For a target that needs them, give the model's inputs the recipe's or the samples' shapes."""
    recipe, context, model = upload.recipe, upload.context, upload.first.model
    free = [
        name
        for name, each in model_inputs(model, ()).items()
        if each.dims is None or not all(isinstance(size, int) for size in each.dims)
    ]
    if not (recipe.target_row.static_shapes and free) or (upload.task and upload.task.loops):
        return upload
    shapes = _asked(model, recipe)
    named = [name for name in free if name in shapes]
    if data and len(named) < len(free):
        shapes = _largest(upload, data) | shapes
    if not all(name in shapes for name in free):
        return upload
    shapes = _consistent(model, {name: shapes[name] for name in free}, named)
    said = ", ".join(f"{name!r} to {shape_text(shape)}" for name, shape in shapes.items())
    origin = "as the recipe says" if named == free else "going by the samples"
    context.warn(
        "shapes_fixed",
        f"Target {recipe.target} needs fixed shapes, so the result takes only these, {origin}: "
        f"{said}. To choose others, give each input a `shape` under the recipe's `inputs`.",
    )
    models = dict.fromkeys(upload.models, _fixed(upload.first, shapes, upload))
    fixed = upload_of(models, upload.folder, recipe, context, upload.streams)
    try:
        for path in data:
            fixed.samples(path)
    except InputError as error:
        raise InputError(
            error.code,
            f"Target {recipe.target} needs fixed shapes, and took {said}. {error.message}",
        ) from error
    return fixed


def _asked(model: ir.Model, recipe: Recipe) -> dict[str, Shape]:
    inputs, found = model_inputs(model, recipe.inputs), dict[str, Shape]()
    for pattern, shape in recipe.benchmark.shapes.items():
        for name in matching(pattern, inputs, "input"):
            found |= {name: tuple(shape)} if inputs[name].takes(tuple(shape)) else {}
    for name, each in inputs.items():
        if each.dims is not None and all(isinstance(size, int) for size in each.dims):
            found[name] = tuple(size for size in each.dims if isinstance(size, int))
    return found


def _largest(upload: Upload, data: Sequence[Path]) -> dict[str, Shape]:
    """Shorter texts are then padded."""
    found: dict[str, Shape] = {}
    for path in data:
        for sample in upload.samples(path).first(_SURVEYED_SAMPLES):
            for name, array in sample.feed.items():
                before = found.get(name, array.shape)
                if len(before) == array.ndim:
                    found[name] = tuple(map(int, np.maximum(before, array.shape)))
    return found


def _consistent(
    model: ir.Model, shapes: Mapping[str, Shape], named: Sequence[str]
) -> dict[str, Shape]:
    """An axis that the recipe sizes for one input has that size in the others too."""
    sizes = _axis_sizes(model, {name: shapes[name] for name in named})
    declared = {str(value.name): declared_dims(value) for value in model.graph.inputs}
    return {
        name: shape
        if name in named or not (dims := declared[name]) or not fits(shape, dims)
        else tuple(sizes.get(str(dim), size) for dim, size in zip(dims, shape, strict=True))
        for name, shape in shapes.items()
    }


def _axis_sizes(model: ir.Model, shapes: Mapping[str, Shape]) -> dict[str, int]:
    return {
        dim: size
        for value in model.graph.inputs
        for dim, size in zip(
            declared_dims(value) or (), shapes.get(str(value.name), ()), strict=False
        )
        if isinstance(dim, str)
    }


def _fixed(part: LoadedModel, shapes: Mapping[str, Shape], upload: Upload) -> LoadedModel:
    """Other tensors' free axes are left to inference, as exporters reuse an axis's name."""
    model = part.model.clone()
    for value in values(model.graph):
        if value.is_graph_input() and value.name in shapes:
            value.shape = ir.Shape(shapes[str(value.name)])
        elif value.shape is not None and not value.shape.is_static():
            value.shape = ir.Shape(
                [size if isinstance(size, int) else None for size in value.shape]
            )
    inferred = infer_shapes(model)
    for value in model.graph.outputs:
        if (dims := inferred.dims(value)) and all(isinstance(size, int) for size in dims):
            value.shape = ir.Shape(dims)
    path = Path(mkdtemp(dir=upload.context.scratch), "model.onnx")
    save_model(model, path, part.external)
    loaded = load_model(path, upload.context)
    return replace(loaded, bytes=part.bytes, fingerprint=part.fingerprint)
