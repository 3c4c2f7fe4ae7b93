"""The engine's flow: prepare, place, observe, solve, emit, verify."""

from pathlib import Path

import onnx_ir as ir

from quantry.catalog.schemes import INTEGER_FORMS
from quantry.engine.calibrate import Calibrator
from quantry.engine.conclude import conclude
from quantry.engine.emit.emit import emit
from quantry.engine.emit.files import save_model
from quantry.engine.explain.candidates import describe_search, resolved_recipe
from quantry.engine.explain.dump import dump_tensors, dumped_tensors
from quantry.engine.explain.errors import gather_evidence
from quantry.engine.explain.kernels import find_kernels
from quantry.engine.explain.layers import describe_layers, not_integer
from quantry.engine.graph.fuse import fuse_for_onnxruntime
from quantry.engine.graph.prepare import prepare
from quantry.engine.intake import Intake
from quantry.engine.plan.choices import default_choice, resolve_choices
from quantry.engine.plan.planner import Mix
from quantry.engine.profile.observe import Profile
from quantry.engine.search.search import Outcome, Search
from quantry.engine.search.survey import Survey
from quantry.schemas.report import Report

# These promise standard operators, or gain nothing from the runtime's own.
_UNFUSED_SCHEMES = ("int8-static", "int16", "fp16")


def quantize(intake: Intake, profile: Profile | None, output: Path, dump: Path | None) -> Report:
    context, recipe, target, splits = intake.context, intake.recipe, intake.target, intake.splits
    judge = intake.judge(splits.verdict)
    model = _prepared(intake)
    dumped = dumped_tensors(model, recipe.dump)
    choices = resolve_choices(recipe, target, model, intake.upload.model, context)
    calibrator = Calibrator(model, target, default_choice(recipe, target), choices, context)
    planner = calibrator.calibrate(splits.calibration, profile)

    survey = Survey(planner, intake, context)
    outcome = _search(survey) if recipe.scheme == "auto" else None
    mix = outcome.mix if outcome else survey.balanced_mix()
    plan = planner.plan(mix, context.stage("solve", 0.9 if outcome else 0.75, 0.9))
    emitted = emit(planner.model, plan)
    size = save_model(emitted.model, output, intake.upload.external)

    context.stage("verify", 0.9, 0.97)
    report = conclude(
        intake,
        judge,
        emitted.model,
        output,
        size,
        _objection(recipe.scheme == "auto", outcome, mix),
    )
    context.stage("explain", 0.97, 1)
    shown = splits.verdict or splits.calibration
    evidence = {}
    if shown and plan.layers and intake.comparable:
        evidence = gather_evidence(planner.model, plan, emitted.model, shown, context.scratch)
    kernels = {} if intake.simulated else find_kernels(output, emitted.weights, context.scratch)
    if dump and dumped:
        dump_tensors(dumped, planner, emitted, shown, dump, context)

    report.layers = describe_layers(planner, plan, kernels, evidence)
    report.kernels.not_integer = not_integer(report.layers)
    report.search = describe_search(outcome, intake, planner) if outcome else None
    report.recipe = resolved_recipe(intake, planner, mix)
    _remark_on(report, intake, mix)
    return report


def _prepared(intake: Intake) -> ir.Model:
    feed, context = intake.benchmark_feed, intake.context
    probes = [sample.feed for sample in intake.splits.calibration.first(2)]
    probes = probes or ([] if feed is None else [feed])
    context.stage("prepare", 0.03, 0.1)
    model = prepare(intake.upload.model, probes, context)
    if intake.target.device == "cpu" and intake.recipe.scheme not in _UNFUSED_SCHEMES:
        model = fuse_for_onnxruntime(model, probes, context)
    return model


def _search(survey: Survey) -> Outcome | None:
    intake = survey.intake
    if not survey.planner.options:
        return None
    if judge := intake.judge(intake.splits.search):
        return Search(survey, judge).run()
    survey.context.warn(
        "no_search",
        "There was nothing to compare candidates on, so each layer has its usual form.",
    )
    return None


def _objection(searched: bool, outcome: Outcome | None, mix: Mix) -> str:
    if searched and not mix:
        return "But it has no weights that can be quantized."
    if outcome is None or outcome.gains:
        return ""
    return "But no quantized form of it is smaller or faster than the float model."


def _remark_on(report: Report, intake: Intake, mix: Mix) -> None:
    warn, search = intake.context.warn, report.search
    if all(row.form == "float" for row in report.layers):
        warn("nothing_quantized", "No layer was quantized. The report's `layers` say why.")
    if late := report.kernels.not_integer:
        warn(
            "float_kernels",
            f"{len(late)} quantized layers, such as {late[0]!r}, run a float kernel in ONNX "
            "Runtime, and so gain no speed. `kernels.not_integer` lists them.",
        )
    if search is None:
        return
    if search.timed_out:
        warn("time_limit", "The search stopped at its time limit, with the best model so far.")
    if report.verdict == "failed" and search.blame:
        report.summary += f" This is the closest model found. Most error comes from {', '.join(search.blame[:3])}."
    in_integers = any(form in INTEGER_FORMS for form in mix.values())
    if intake.recipe.goal == "latency" and report.latency and not in_integers:
        warn(
            "no_integer_gain",
            "Within this budget, integer arithmetic makes this model no faster on this device. "
            "Its weights are stored small instead, and it computes in float.",
        )
