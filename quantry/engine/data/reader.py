"""Opening a dataset of any format as samples that a model takes."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name

import onnx_ir as ir

from quantry.catalog.data_formats import DATA_FORMATS
from quantry.engine.context import Context
from quantry.engine.data.batches import (
    Runs,
    check_sample_count,
    no_samples,
    runs_of_records,
    runs_of_stacks,
    sentence,
)
from quantry.engine.data.casts import as_labels, cast, type_name
from quantry.engine.data.fills import check_size, filled
from quantry.engine.data.formats.interface import Reader
from quantry.engine.data.indexing import index_samples
from quantry.engine.data.keys import by_input
from quantry.engine.data.rows import may_lead_a_batch
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.data.signature import Input, model_inputs
from quantry.engine.data.source import DataSource, Processing
from quantry.engine.data.stored import LABELS, Arrays, Dataset, Spool
from quantry.engine.tensors.arrays import Feed
from quantry.files.archives import Member, open_archive
from quantry.files.datasets import inspect_dataset
from quantry.files.tars import untarred
from quantry.files.wording import listed
from quantry.schemas.inputs import InputRule


def open_samples(
    path: Path,
    model: ir.Model,
    rules: Sequence[InputRule],
    context: Context,
    processing: Processing | None = None,
) -> Samples:
    """Open a dataset of any format as samples for the model.

    Every sample is read and checked once here, so that reading it later cannot be refused.
    """
    return read_samples(path, model, model_inputs(model, rules), context, processing)


def read_samples(
    path: Path,
    model: ir.Model,
    inputs: Mapping[str, Input],
    context: Context,
    processing: Processing | None = None,
) -> Samples:
    """Like `open_samples`, for a task that wants other inputs from the data than the model has."""
    path = untarred(path.absolute(), "dataset", context.scratch)
    names_classes = any(value.dtype == ir.DataType.STRING for value in model.graph.outputs)
    info = inspect_dataset(path)
    with ExitStack() as stack:
        members = [Member.of_file(path, "")]
        if info.archived:
            members = stack.enter_context(open_archive(path, "dataset"))
        spool, processing = Spool(context.scratch), processing or Processing()
        read: Reader = resolve_name(DATA_FORMATS[info.format].reader)
        dataset = read(DataSource(path, members, inputs, spool, context, processing, names_classes))
    captions = [caption for own in dataset.captions.values() for caption in own]
    runs = _runs(dataset, model, inputs, names_classes, context)

    def fit(stored: Feed, position: int) -> Sample:
        arrays, where = dict(stored), sentence(runs.name(position))
        for name in inputs.keys() & arrays.keys():  # the model's type may be wider than the file's
            check_size(inputs[name], arrays[name].shape)
        for name, finish in dataset.finish.items():
            arrays[name] = finish(arrays[name])
        given = {
            name: cast(arrays[name], each, where, dataset.typed)
            for name, each in inputs.items()
            if name in arrays
        }
        labels = None if LABELS in inputs else arrays.get(LABELS)
        own = dataset.captions.get(runs.name(position), ())
        if runs.batch > 1:
            own = tuple(captions[position * runs.batch :][: runs.batch])
        labels = None if labels is None else as_labels(labels)
        return Sample(filled(given, inputs), labels, captions=own)

    return index_samples(fit, runs, model, inputs, context)


def _runs(
    dataset: Dataset,
    model: ir.Model,
    inputs: Mapping[str, Input],
    names_classes: bool,
    context: Context,
) -> Runs:
    records: dict[str, Arrays] = {}
    extra: dict[str, None] = {}
    for name, arrays in dataset.records.items():
        records[name], unused = by_input(arrays, inputs, sentence(name))
        extra.update(dict.fromkeys(unused))
    if extra:
        message = f"The model has no input for {listed(extra)} in the data, so that is ignored."
        context.warn("extra_keys", message)
    if LABELS not in inputs:
        _drop_unusable_labels(list(records.values()), names_classes, context)
    if dataset.typed:
        _note_casts(list(records.values()), inputs, context)
    if dataset.divisible:
        records = _divided(records, model, inputs, context)
    if dataset.stacked:
        (stacks,) = records.values()
        runs = runs_of_stacks(stacks, inputs, context)
    else:
        runs = runs_of_records(records, inputs, context)
    if not runs.count:
        raise no_samples()
    return runs


def _divided(
    records: dict[str, Arrays], model: ir.Model, inputs: Mapping[str, Input], context: Context
) -> dict[str, Arrays]:
    """Cut each unnamed array that holds several samples, as a single stacked array is cut."""
    divided = {}
    for where, arrays in records.items():
        ((name, array),) = arrays.items()
        each = inputs[name]
        is_batch = each.takes(array.shape) and each.batch_axis == 0 and not each.fixed_batch
        is_stack = each.dims is not None and (
            (is_batch and may_lead_a_batch(each, model)) or each.takes(array.shape[1:])
        )
        if not is_stack or array.shape[:1] in ((), (1,)):
            divided[where] = arrays
            continue
        check_sample_count(len(divided) + array.shape[0])
        for row in range(array.shape[0]):
            part = array.rows(row, 1) if is_batch else array.row(row)
            divided[f"row {row} of {where}"] = {name: part}
    if len(divided) > len(records):
        context.warn(
            "arrays_joined",
            f"The data's {len(records):,} unnamed arrays were joined, and hold {len(divided):,} "
            "samples. To keep each array whole, save them under keys like `0/INPUT`.",
        )
    return divided


def _drop_unusable_labels(records: list[Arrays], names_classes: bool, context: Context) -> None:
    labels = [arrays[LABELS] for arrays in records if LABELS in arrays]
    if any(array.dtype.kind not in ("biufU" if names_classes else "biuf") for array in labels):
        reason = "they are not numbers. Give each class's index"
    elif 0 < len(labels) < len(records):
        reason = f"only {len(labels)} of {len(records)} samples have them"
    else:
        return
    context.warn("labels_ignored", f"The labels are ignored, because {reason}.")
    for arrays in records:
        arrays.pop(LABELS, None)


def _note_casts(records: list[Arrays], inputs: Mapping[str, Input], context: Context) -> None:
    for name, each in inputs.items():
        stored = {arrays[name].dtype for arrays in records if name in arrays}
        for source in sorted(set(map(type_name, stored)) - {type_name(each.dtype)}):
            message = f"The data's {name!r} was cast from {source} to {type_name(each.dtype)}."
            context.warn("input_cast", message)
