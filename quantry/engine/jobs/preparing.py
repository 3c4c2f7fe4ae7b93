"""From a job's upload to the float model that is quantized for its target."""

from collections.abc import Sequence

import onnx_ir as ir

from quantry.catalog.devices import device_row
from quantry.catalog.runtimes import number
from quantry.catalog.schemes import SCHEMES
from quantry.catalog.targets import Target
from quantry.engine.emit.emit import fit_to_runtime
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.passes.fuse import fuse_for_onnxruntime
from quantry.engine.passes.loose_constants import expose_loose_constants
from quantry.engine.passes.prepare import USUAL_OPSET, prepare
from quantry.engine.passes.two_axis_matmuls import with_two_axis_matmuls
from quantry.engine.target_checks.requirements import requirements
from quantry.errors import InputError


def prepare_part(job: JobInputs, devices: Sequence[str]) -> ir.Model:
    """Raises `InputError` if the model cannot be kept to the release that the recipe names."""
    feed, context, target = job.baseline.feed, job.context, job.target
    probes = [sample.feed for sample in job.splits.calibration.first(2)]
    probes = probes or ([] if feed is None else [feed])
    context.stage("prepare", 0.03, 0.1)
    model = prepare(job.upload.model, probes, context, min(USUAL_OPSET, target.newest_opset))
    if (
        target.on_onnxruntime_cpu
        and all(device_row(name).runs_fused_operators for name in devices)
        and SCHEMES[job.recipe.scheme].fuses
    ):
        model = fuse_for_onnxruntime(model, probes, context, target.newest_opset)
    if target.quantized_operators is not None:
        model = with_two_axis_matmuls(model)
    _require_runtime(model, target)
    return expose_loose_constants(model)


def _require_runtime(model: ir.Model, target: Target) -> None:
    if target.runtime is None:
        return
    fit_to_runtime(model := model.clone(), target)
    needs = requirements(model)
    if number(needs.onnxruntime) > number(target.runtime):
        raise InputError(
            "runtime_too_old",
            f"The float model itself needs ONNX Runtime {needs.onnxruntime}, because it has "
            f"{needs.reason}. Set `runtime_version` to {needs.onnxruntime} or later, or export the "
            f"model for {target.runtime}, with opset {target.newest_opset} or older.",
        )
