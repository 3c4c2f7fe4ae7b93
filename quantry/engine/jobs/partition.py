"""The `partition` job: from a model's file to a report, and to its parts as models."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

import onnx
import onnx_ir as ir
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from quantry.engine.context import Context, Progress, quietly
from quantry.engine.graph.editor import claim
from quantry.engine.jobs.scope import job
from quantry.engine.model_io.load import LoadedModel, load_model
from quantry.engine.model_io.save import save_model
from quantry.engine.partitions.extract import Allowed, NodeGroup, partitions
from quantry.engine.partitions.parts import split
from quantry.errors import InputError
from quantry.files.wording import listed
from quantry.schemas import partition as reported


def partition(
    model: Path,
    folder: Path,
    *,
    ops: Sequence[str],
    ends: Sequence[str] = (),
    runnable: bool = False,
    progress: Progress = quietly,
) -> reported.PartitionReport:
    """Find the connected groups of some operator types in a model, without rewriting it.

    With `runnable`, each part is written into `folder` as a model.
    """
    with job(progress) as context:
        upload = load_model(model, context)
        graph = upload.model.graph
        allowed = _allowing(ops, graph)
        _name_nodes(graph)
        try:
            graph.sort()
        except ValueError as error:
            raise InputError(
                "invalid_model", "The model's graph has a cycle. Export it again."
            ) from error
        context.stage("partition", 0.2, 0.5)
        if runnable:
            found, parts = _write_parts(upload, allowed, ends, folder, context)
        else:
            found, parts = [_by_name(each) for each in partitions(upload.model, allowed, ends)], []
        summary = (
            f"{len(found):,} {'runnable ' * runnable}partition{'s' * (len(found) != 1)}, with "
            f"{sum(len(each.nodes) for each in found):,} of the model's {len(graph):,} nodes."
        )
        return reported.PartitionReport(summary=summary, partitions=found, parts=parts)


def _allowing(ops: Sequence[str], graph: ir.Graph) -> Allowed:
    """A test for nodes of these types.

    A type may have its domain in front: `com.microsoft.QGemm`.
    """
    wanted = {op.strip() for op in ops} - {""}
    if not wanted:
        raise InputError("no_operators", "Name at least one operator type, such as Conv.")
    types = {(node.domain, node.op_type) for node in graph}
    types |= {
        (s.domain, s.name) for s in (*onnx.defs.get_all_schemas(), *get_all_operator_schema())
    }
    known = {spelling for kind in types for spelling in _spellings(*kind)}
    if unknown := sorted(wanted - known):
        by_case = {name.lower(): name for name in sorted(known)}
        near = get_close_matches(unknown[0].lower(), by_case, n=3, cutoff=0)
        raise InputError(
            "unknown_operator",
            f"There is no operator type {listed(unknown)}. "
            f"The nearest: {listed(by_case[name] for name in near)}.",
        )
    return lambda node: not wanted.isdisjoint(_spellings(node.domain, node.op_type))


def _spellings(domain: str, op_type: str) -> tuple[str, str]:
    return op_type, f"{domain or 'ai.onnx'}.{op_type}"


def _name_nodes(graph: ir.Graph) -> None:
    """Name each node that has no name of its own after its type and its output."""
    taken, seen = {node.name or "" for node in graph}, set()
    for node in graph:
        if not node.name or node.name in seen:
            result = next((value.name for value in node.outputs if value.name), "")
            node.name = claim(f"{node.name or node.op_type}_{result}", taken)
        seen.add(node.name)


def _write_parts(
    upload: LoadedModel, allowed: Allowed, ends: Sequence[str], folder: Path, context: Context
) -> tuple[list[reported.Partition], list[reported.Part]]:
    parts = split(upload.model, [allowed], context.scratch, ends)
    advance = context.stage("write", 0.5, 1)
    folder.mkdir(parents=True, exist_ok=True)
    found: list[reported.Partition] = []
    written = []
    for index, part in enumerate(parts):
        path = folder / f"part-{index:0{len(str(len(parts) - 1))}}.onnx"
        has_data = save_model(part.model, path, upload.external) > path.stat().st_size
        graph = part.model.graph
        written.append(
            reported.Part(
                file=path.name,
                data=f"{path.name}.data" if has_data else None,
                inputs=_names(value for value in graph.inputs if not value.is_initializer()),
                outputs=_names(graph.outputs),
                partition=None if part.taker is None else len(found),
            )
        )
        if part.taker is not None:
            found.append(_by_name(part.partition, path.name))
        advance((index + 1) / len(parts))
    return found, written


def _by_name(found: NodeGroup, file: str | None = None) -> reported.Partition:
    return reported.Partition(
        nodes=_names(found.nodes),
        inputs=_names(found.inputs),
        outputs=_names(found.outputs),
        file=file,
    )


def _names(items: Iterable[ir.Node | ir.Value]) -> list[str]:
    return [item.name or "" for item in items]
