"""The engine's flow: prepare, pack, observe, choose, solve, emit, verify, explain."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from quantry.catalog.forms import BINARY_FORMS
from quantry.engine.binary.pack import Packed, pack_layers
from quantry.engine.calibration.observe import Profile
from quantry.engine.emit.emit import emit
from quantry.engine.evaluation.device_runner import DeviceRunner, device_runners
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.jobs.verify import Finished, conclude
from quantry.engine.model_io.save import save_model
from quantry.engine.passes.fuse import fuse_for_onnxruntime
from quantry.engine.passes.prepare import prepare
from quantry.engine.plan.calibrate import Calibrator
from quantry.engine.plan.choices import Choices, default_choice, resolve_choices
from quantry.engine.report.candidates import describe_search, resolved_recipe
from quantry.engine.report.dump import dump_tensors, dumped_tensors
from quantry.engine.report.layer_errors import gather_evidence
from quantry.engine.report.layers import describe_layers, not_integer, with_packed
from quantry.engine.report.remarks import objection, remark_on
from quantry.engine.report.runtime_kernels import find_kernels
from quantry.engine.search.search import Outcome, Search
from quantry.engine.search.survey import Survey
from quantry.schemas.report import Report

# These promise standard operators, or gain nothing from the runtime's own.
_UNFUSED_SCHEMES = ("int8-static", "int16", "fp16")


def quantize(
    intake: JobInputs,
    devices: Sequence[str],
    profile: Profile | None,
    output: Path,
    dump: Path | None,
) -> Report:
    context, recipe, target, splits = intake.context, intake.recipe, intake.target, intake.splits
    judge = intake.judge(splits.verdict)
    model = _prepared(intake, devices)
    dumped = dumped_tensors(model, recipe.dump)
    choices, packed = _pack(model, intake, profile)
    beds = device_runners(intake, devices, packed=bool(packed.layers))
    calibrator = Calibrator(model, target, default_choice(recipe, target), choices, context)
    planner = calibrator.calibrate(splits.calibration, profile, intake.benchmark_feed)

    survey = Survey(planner, intake)
    outcome = _search(survey, beds[0], bool(packed.layers)) if recipe.scheme == "auto" else None
    mix = outcome.chosen.prediction.mix if outcome else planner.unified(survey.balanced_mix())
    plan = planner.plan(mix, context.stage("solve", 0.9 if outcome else 0.75, 0.9))
    emitted = emit(planner.model, plan)
    size = save_model(emitted.model, output, intake.upload.external)

    context.stage("verify", 0.9, 0.97)
    no_gain = objection(recipe, outcome, anything=bool(mix or packed.layers))
    report = conclude(intake, beds, judge, Finished(emitted.model, output, size), no_gain)

    context.stage("explain", 0.97, 1)
    shown = splits.verdict or splits.calibration
    evidence, kernels = {}, {}
    if shown and plan.layers and intake.comparable:
        evidence = gather_evidence(planner.model, plan, emitted.model, shown, context)
    if report.device.name == "cpu" and not report.target.simulated:
        kernels = find_kernels(output, emitted.weights, context.scratch)
    if dump and dumped:
        dump_tensors(dumped, planner, emitted, shown, dump, context)
    rows = describe_layers(planner, plan, kernels, evidence)
    report.layers = with_packed(rows, packed, list(choices))
    report.kernels.not_integer = not_integer(report.layers)
    report.search = describe_search(outcome, intake, planner, packed) if outcome else None
    report.recipe = resolved_recipe(intake, planner, mix, packed)
    remark_on(report, recipe, context)
    return report


def _prepared(intake: JobInputs, devices: Sequence[str]) -> ir.Model:
    feed, context = intake.benchmark_feed, intake.context
    probes = [sample.feed for sample in intake.splits.calibration.first(2)]
    probes = probes or ([] if feed is None else [feed])
    context.stage("prepare", 0.03, 0.1)
    model = prepare(intake.upload.model, probes, context)
    # Only ONNX Runtime is known to run the fused operators rightly.
    if (
        intake.target.device == "cpu"
        and "openvino" not in devices
        and intake.recipe.scheme not in _UNFUSED_SCHEMES
    ):
        model = fuse_for_onnxruntime(model, probes, context)
    return model


def _pack(model: ir.Model, intake: JobInputs, profile: Profile | None) -> tuple[Choices, Packed]:
    """Layers of one or two bits come first. The nodes that they add are then left alone."""
    recipe, target, context = intake.recipe, intake.target, intake.context
    choices = resolve_choices(recipe, target, model, intake.upload.model, context)
    asked = {form for choice in choices.values() for form in choice.forms}
    asked.update(BINARY_FORMS if recipe.scheme == "auto" else ())
    if not asked.intersection(BINARY_FORMS, target.forms):
        return choices, Packed()
    packed = pack_layers(model, choices, intake.splits.calibration, profile, context)
    untouched = replace(default_choice(recipe, target), scheme="float", ruled=True, listed=False)
    added = {str(node.name) for node in model.graph.all_nodes()}.difference(choices)
    added.update(row.name for row in packed.layers)
    # The least noise before a trained quantizer flips its bits, and the flips spread.
    exact = dict.fromkeys(packed.upstream, replace(untouched, listed=True))
    return {**choices, **exact, **dict.fromkeys(sorted(added), untouched)}, packed


def _search(survey: Survey, bed: DeviceRunner, packed: bool) -> Outcome | None:
    intake = survey.intake
    if not survey.planner.options:
        return None
    if judge := intake.judge(intake.splits.search):
        return Search(survey, bed, judge, gains_already=packed).run()
    intake.context.warn(
        "no_search", "There was nothing to compare candidates on, so each layer has its usual form."
    )
    return None
