"""The `quantize` job: prepare, observe, choose, solve, emit, verify and report, in that order."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from quantry.catalog.devices import DEVICES
from quantry.catalog.schemes import SCHEMES
from quantry.engine.algorithms.binarisation.binarise import binarise
from quantry.engine.algorithms.binarisation.candidates import with_plain_binary_weights
from quantry.engine.calibration.observe import Profile
from quantry.engine.evaluation.device_runner import DeviceRunner, device_runners
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.evaluation.verify import verify
from quantry.engine.jobs.writing import Written, write_result
from quantry.engine.passes.fuse import fuse_for_onnxruntime
from quantry.engine.passes.loose_constants import expose_loose_constants
from quantry.engine.passes.prepare import prepare
from quantry.engine.plan.choices import asked_binary_bits, default_choice, resolve_choices
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.plan import Selection
from quantry.engine.plan.planner import Planner
from quantry.engine.plan.planning import make_planner
from quantry.engine.report.build import Origin, build_report
from quantry.engine.report.candidates import describe_search, resolved_recipe
from quantry.engine.report.dump import dump_tensors, dumped_tensors
from quantry.engine.report.gain import shortfall
from quantry.engine.report.layer_errors import measure_layer_errors
from quantry.engine.report.layers import describe_layers
from quantry.engine.report.runtime_kernels import find_kernels
from quantry.engine.report.unexercised import silent_in_calibration, unbatched, unexercised
from quantry.engine.search.balanced import balanced_selection
from quantry.engine.search.fallbacks import with_fallbacks
from quantry.engine.search.search import AutoSearch, SearchOutcome
from quantry.engine.search.sensitivity import SensitivityProbe
from quantry.engine.search.trials import TrialBench
from quantry.schemas.report import Layer, Report


def quantize(
    job: JobInputs, devices: Sequence[str], profile: Profile | None, output: Path, dump: Path | None
) -> Report:
    """Write the quantized model to `output`, and the recipe's tensors to `dump`."""
    context, splits, feed = job.context, job.splits, job.baseline.feed
    judge = job.judge(splits.verdict)
    model = _prepare(job, devices)
    dumped = dumped_tensors(model, job.recipe.dump)

    planner = _observe(job, model, profile)
    packed = bool(planner.constraints.binarisation.layers)
    runners = device_runners(devices, job.target, job.baseline, packed)

    probe = SensitivityProbe(planner, splits.calibration, job.judge, runners[0], context)
    outcome = _search(job, probe, runners[0])
    selection = outcome.selection if outcome else _choose_by_scheme(job, probe)
    plan = planner.plan(selection, context.stage("solve", 0.9, 0.9))
    written = write_result(job, planner, plan, output)

    context.stage("verify", 0.9, 0.97)
    shown = splits.verdict or splits.calibration
    verified = verify(written.saved, runners, judge, shown[0].feed if shown else feed, context)

    context.stage("explain", 0.97, 1)
    layers = _describe_layers(job, planner, written, runners[0])
    if dump and dumped:
        dump_tensors(dumped, planner.rescaled, written.emitted, shown, dump, context)
    quantized = [row.name for row in layers if row.form != "float"]
    caveats = [*unexercised(job, planner.rescaled.model, quantized), *silent_in_calibration(job)]
    origin = Origin(
        resolved_recipe(job, planner.constraints, selection.mix),
        layers,
        describe_search(outcome, job, planner.constraints) if outcome else None,
        shortfall(job, verified, written.quantized, written.rejected_bytes),
        _objection(outcome),
        [*caveats, *unbatched(job, [row.form for row in layers])],
    )
    return build_report(job, verified, origin)


def _prepare(job: JobInputs, devices: Sequence[str]) -> ir.Model:
    feed, context, target = job.baseline.feed, job.context, job.target
    probes = [sample.feed for sample in job.splits.calibration.first(2)]
    probes = probes or ([] if feed is None else [feed])
    context.stage("prepare", 0.03, 0.1)
    model = prepare(job.upload.model, probes, context)
    if (
        target.on_onnxruntime_cpu
        and all(DEVICES[name].runs_fused_operators for name in devices)
        and SCHEMES[job.recipe.scheme].fuses
    ):
        model = fuse_for_onnxruntime(model, probes, context)
    return expose_loose_constants(model)


def _observe(job: JobInputs, model: ir.Model, profile: Profile | None) -> Planner:
    recipe, target, context, samples = job.recipe, job.target, job.context, job.splits.calibration
    choices = resolve_choices(recipe, target, model, job.upload.model, context)
    asked = asked_binary_bits(choices, target)
    ruled = {name for name, choice in choices.items() if choice.ruled}
    model = with_plain_binary_weights(model, asked)
    binarisation = binarise(model, asked, ruled, samples, profile, context)
    constraints = Constraints(target, default_choice(recipe, target), choices, binarisation)
    return make_planner(model, constraints, samples, profile, job.baseline.feed, context)


def _search(job: JobInputs, probe: SensitivityProbe, runner: DeviceRunner) -> SearchOutcome | None:
    recipe, planner = job.recipe, probe.planner
    if recipe.scheme != "auto" or not planner.options:
        return None
    if judge := job.judge(job.splits.search):
        bench = TrialBench(
            planner, runner, judge, job.splits.verdict.row_count, job.context.scratch
        )
        deadline = None if recipe.time_limit is None else job.started + recipe.time_limit
        return AutoSearch(probe, bench, recipe.goal, job.budget, deadline).run()
    why = "Random operators make the search's runs differ" if job.splits.search else None
    job.context.warn(
        "no_search",
        f"{why or 'There was nothing to compare candidates on'}, so each layer has its usual form.",
    )
    return None


def _choose_by_scheme(job: JobInputs, probe: SensitivityProbe) -> Selection:
    selection = balanced_selection(probe)
    # The planner remembers what it solves here, where progress can be shown.
    probe.planner.plan(selection, job.context.stage("solve", 0.75, 0.86))
    return with_fallbacks(probe, selection, job.budget)


def _describe_layers(
    job: JobInputs, planner: Planner, written: Written, runner: DeviceRunner
) -> list[Layer]:
    shown, context, plan = job.splits.verdict or job.splits.calibration, job.context, written.plan
    errors, kernels = {}, {}
    if shown and plan.layers and job.comparable:
        quantized = written.emitted.model
        errors = measure_layer_errors(planner.rescaled.model, plan, quantized, shown, context)
    if runner.row.onnxruntime_cpu and not runner.simulated:
        kernels = find_kernels(written.saved.path, written.weights, context.scratch)
    return describe_layers(planner.rescaled, plan, kernels, errors)


def _objection(outcome: SearchOutcome | None) -> str:
    """`auto` also promises not to be slower where speed is the goal, however small the file."""
    if outcome is None or outcome.chosen.is_gain:
        return ""
    return "But no quantized form of it is smaller or faster than the float model."
