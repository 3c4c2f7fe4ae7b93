"""Writing a job's result: the quantized model or, if that is no smaller, the upload itself."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from quantry.catalog.schemes import SCHEMES
from quantry.engine.emit.emit import Emitted, emit, emit_result
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.evaluation.verify import SavedModel
from quantry.engine.model_io.finish import finish
from quantry.engine.model_io.save import data_file, save_model
from quantry.engine.plan.plan import Plan, Selection
from quantry.engine.plan.planner import Planner

_NO_SMALLER = "Quantizing would not make this model's file smaller."


@dataclass(frozen=True)
class Written:
    """The file that the user gets, and how it came about."""

    saved: SavedModel
    plan: Plan
    emitted: Emitted
    """The model that the plan gives, with the names and shapes that the file may have lost."""
    quantized: bool
    """The job's plan had some node that was not left in float."""
    weights: Mapping[str, str] = field(default_factory=dict)
    """The name that each weighted node's integers have in the file."""
    rejected_bytes: int | None = None
    """The size of the quantized model, if the upload took its place."""


def write_result(job: JobInputs, planner: Planner, plan: Plan, output: Path) -> Written:
    """Apply the plan, and save the result as `output`."""
    upload, emitted = job.upload, emit_result(planner.prepared, plan)
    final = emitted.model.clone()
    renamed = finish(final, upload, job.context.scratch)
    size = save_model(final, output, upload.external)
    changed = [layer for layer, solution in plan.layers.items() if solution.form != "float"]
    quantized = bool(changed or plan.quantized_nodes or plan.float16_nodes)
    if size < upload.bytes or _asks_for_a_format(job):
        weights = {node: renamed.get(name, name) for node, name in emitted.weights.items()}
        return Written(SavedModel(emitted.model, output, size), plan, emitted, quantized, weights)

    data_file(output).unlink(missing_ok=True)
    if upload.external:
        kept = save_model(upload.model.clone(), output, external=True)
    else:
        kept = Path(shutil.copyfile(upload.path, output)).stat().st_size
    reasons = dict.fromkeys(changed, _NO_SMALLER)
    floats = planner.plan(Selection(dict.fromkeys(plan.layers, "float"), reasons))
    saved = SavedModel(upload.model, output, kept)
    return Written(saved, floats, emit(planner.prepared, floats), quantized, rejected_bytes=size)


def _asks_for_a_format(job: JobInputs) -> bool:
    """Whether the scheme, a rule or the target needs these very forms, whatever their size."""
    recipe = job.recipe
    schemes = SCHEMES.keys() & {recipe.scheme, *(str(rule.scheme) for rule in recipe.rules)}
    named = any(SCHEMES[name].names_a_format for name in schemes)
    return named or any(rule.form for rule in recipe.rules) or job.target.needs_its_forms
