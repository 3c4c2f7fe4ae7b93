"""Bringing the layers inside an If into the main graph, where their tensors can be seen."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from quantry.engine.graph.branches import inline_branch
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import is_op, source, values
from quantry.engine.kernel_check.goldens import open_unfused
from quantry.engine.tensors.arrays import Feed


def follow_branches(model: ir.Model, samples: Sequence[Feed], scratch: Path) -> Sequence[Feed]:
    """Replace each If by the branch that the first sample takes, and return the samples that do."""
    while choices := [node for node in model.graph if is_op(node, "If")]:
        taken = _conditions(model, [str(source(node).name) for node in choices], samples, scratch)
        samples = [one for one, way in zip(samples, taken, strict=True) if way == taken[0]]
        editor = Editor(model)
        for node, condition in zip(choices, taken[0], strict=True):
            if node.graph is not None:  # only another's dropped branch may have read it
                inline_branch(editor, node, condition, rename=True)
    return samples


def _conditions(
    model: ir.Model, names: list[str], samples: Sequence[Feed], scratch: Path
) -> list[list[bool]]:
    probe = model.clone()
    editor, named = Editor(probe), {value.name: value for value in values(probe.graph)}
    taps = [editor.node("Identity", [named[name]], "condition", {}) for name in names]
    probe.graph.extend(taps)
    probe.graph.outputs[:] = [tap.outputs[0] for tap in taps]
    session = open_unfused(probe, scratch)
    return [[bool(found.item()) for found in session.run(sample)] for sample in samples]
