"""The `quantize` job: prepare, observe, choose, solve, emit, verify and report, in that order."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import onnx_ir as ir

from quantry.engine.algorithms.binarisation.binarise import binarise
from quantry.engine.algorithms.binarisation.candidates import with_plain_binary_weights
from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.workload import TimedRun
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.evaluation.application import Application, Runners, runners_by_device
from quantry.engine.evaluation.device_runner import DeviceRunner
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.evaluation.verify import verify
from quantry.engine.graph.inspect import count_operators
from quantry.engine.graph.sharing import families
from quantry.engine.jobs.preparing import prepare_part
from quantry.engine.jobs.result_files import ResultFiles
from quantry.engine.jobs.writing import Written, write_result
from quantry.engine.plan.choices import asked_binary_bits, default_choice, resolve_choices
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.joint import JointPlanner
from quantry.engine.plan.plan import Selection
from quantry.engine.plan.planner import Planner
from quantry.engine.plan.planning import make_planner
from quantry.engine.report.build import Origin, build_report
from quantry.engine.report.candidates import describe_search, resolved_recipe
from quantry.engine.report.dump import dump_tensors, dumped_tensors
from quantry.engine.report.gain import shortfall
from quantry.engine.report.layer_errors import measure_layer_errors
from quantry.engine.report.layers import describe_layers
from quantry.engine.report.runtime_kernels import LoadedGraph, as_loaded
from quantry.engine.report.unexercised import silent_in_calibration, unbatched, unexercised
from quantry.engine.search.balanced import balanced_selection
from quantry.engine.search.block_sizes import with_best_blocks
from quantry.engine.search.fallbacks import with_fallbacks
from quantry.engine.search.rotation import rotated_if_better
from quantry.engine.search.search import AutoSearch, SearchOutcome
from quantry.engine.search.sensitivity import SensitivityProbe
from quantry.engine.search.trials import TrialBench
from quantry.engine.sequential.planner import SequentialPlanner
from quantry.schemas.report import Layer, Report


def quantize(
    application: Application,
    devices: Sequence[str],
    profile: Profile | None,
    files: ResultFiles,
    dump: Path | None,
) -> Report:
    """Write the quantized parts to `files`, and the recipe's tensors to `dump`."""
    context, parts = application.context, application.parts
    runs = [application.timed_runs(index) for index in range(len(parts))]
    judge = application.judge(application.splits.verdict)
    planners, dumped = [], []
    for index, job in enumerate(parts):
        with context.within_part(index, len(parts), 0.03, 0.5):
            model = prepare_part(job, devices)
            dumped = dumped_tensors(model, job.recipe.dump)
            observe = partial(_observe, job, profile, runs[index])
            rotatable = profile is None and not dumped
            planner = (
                rotated_if_better(application, index, model, observe)
                if rotatable
                else observe(model, job.splits.calibration, "plain")
            )
            planners.append(with_best_blocks(planner, job.recipe))
    finishers = [
        SequentialPlanner(planner, job.splits.calibration, context)
        for job, planner in zip(parts, planners, strict=True)
    ]
    joint = JointPlanner(planners)
    packed = any(planner.constraints.binarisation.layers for planner in planners)
    runners = runners_by_device(application, devices, packed)

    probes = [_probe(application, i, planner, runners[0][i]) for i, planner in enumerate(planners)]
    outcome = _search(application, joint, finishers, probes, runners[0])
    selections = (
        outcome.selections(joint) if outcome else _choose_by_scheme(application, probes, finishers)
    )
    written = []
    for index, (job, path) in enumerate(zip(parts, files.paths, strict=True)):
        with context.within_part(index, len(parts), 0.9, 0.93):
            plan = finishers[index].plan(selections[index], context.stage("solve", 0.9, 0.93))
        written.append(write_result(job, planners[index], plan, path))
    files.complete()

    context.stage("verify", 0.93, 0.97)
    # If the runtime that made the result refuses it, that is our fault and not a verdict.
    foreign = not runners[0][0].row.onnxruntime_cpu
    verified = verify(application, [one.saved for one in written], runners, judge, foreign)

    context.stage("explain", 0.97, 1)
    layers, caveats, loaded = [], [], []
    for job, planner, result, runner in zip(parts, planners, written, runners[0], strict=True):
        loaded.append(_as_loaded(result, runner, context))
        layers += (own := _describe_layers(job, planner, result, loaded[-1]))
        caveats += _caveats(job, planner, own)
    if dump and dumped:
        shown = parts[0].splits.verdict or parts[0].splits.calibration
        dump_tensors(dumped, planners[0].rescaled, written[0].emitted, shown, dump, context)
    mix = {layer: form for selection in selections for layer, form in selection.mix.items()}
    rejected = [one.rejected_bytes or 0 for one in written]
    quantized = any(one.quantized for one in written)
    origin = Origin(
        resolved_recipe(application, joint, mix),
        layers,
        describe_search(outcome, application, joint) if outcome else None,
        shortfall(application, verified, quantized, sum(rejected) if all(rejected) else None),
        _objection(outcome),
        caveats,
        sum(family[0].size for one in planners for family in families(one.options)),
        sum(one.bytes for one in loaded if one) or None,
    )
    return build_report(application, verified, origin)


def _observe(
    job: JobInputs,
    profile: Profile | None,
    runs: Sequence[TimedRun],
    model: ir.Model,
    samples: Samples,
    variant: str,
) -> Planner:
    recipe, target, context = job.recipe, job.target, job.context
    choices = resolve_choices(recipe, target, model, job.upload.model, context)
    asked = asked_binary_bits(choices, target)
    ruled = {name for name, choice in choices.items() if choice.ruled}
    model = with_plain_binary_weights(model, asked)
    binarisation = binarise(model, asked, ruled, samples, profile, context)
    constraints = Constraints(target, default_choice(recipe, target), choices, binarisation)
    # The operators show if a rewrite was left out here, and not where the checkpoints were made.
    operators = sorted(count_operators(model).items())
    saved = context.checkpoints.given(job.name, variant, operators, list(samples.digests))
    return make_planner(model, constraints, samples, profile, runs, context, saved)


def _probe(
    application: Application, part: int, planner: Planner, runner: DeviceRunner
) -> SensitivityProbe:
    probing = application.probing(part)
    # A budget's figures weigh nothing, but which limits it has decides which outputs count.
    judged_by = repr(
        (application.recipe.outputs, [*application.budget.model_dump(exclude_none=True)])
    )
    given = planner, probing.samples, probing.meter_on, runner.studying, application.context
    return SensitivityProbe(*given, judged_by, application.out_of_time)


def _search(
    application: Application,
    planner: JointPlanner,
    finishers: Sequence[SequentialPlanner],
    probes: Sequence[SensitivityProbe],
    runners: Runners,
) -> SearchOutcome | None:
    if application.recipe.scheme != "auto" or not planner.options:
        return None
    if judge := application.judge(application.search_samples):
        return AutoSearch(probes, TrialBench(planner, finishers, application, runners, judge)).run()
    why = "Random operators make the search's runs differ" if application.search_samples else None
    application.context.warn(
        "no_search",
        f"{why or 'There was nothing to compare candidates on'}, so each layer has its usual form.",
    )
    return None


def _choose_by_scheme(
    application: Application,
    probes: Sequence[SensitivityProbe],
    finishers: Sequence[SequentialPlanner],
) -> list[Selection]:
    selections, context = [], application.context
    for index, (job, probe) in enumerate(zip(application.parts, probes, strict=True)):
        with context.within_part(index, len(probes), 0.5, 0.9):
            selection = balanced_selection(probe)
            # What is solved here is remembered, and here progress can be shown.
            start = 0.5 if finishers[index].solves_in_order(selection.mix) else 0.75
            finishers[index].plan(selection, context.stage("solve", start, 0.86))
            selections.append(with_fallbacks(probe, selection, job.budget))
    return selections


def _caveats(job: JobInputs, planner: Planner, layers: Sequence[Layer]) -> list[str]:
    quantized = [row.name for row in layers if row.form != "float"]
    return [
        *unexercised(job, planner.rescaled.model, quantized),
        *silent_in_calibration(job),
        *unbatched(job, [row.form for row in layers]),
    ]


def _as_loaded(written: Written, runner: DeviceRunner, context: Context) -> LoadedGraph | None:
    if not runner.row.onnxruntime_cpu or runner.simulated:
        return None
    return as_loaded(written.saved.path, written.weights, context.scratch)


def _describe_layers(
    job: JobInputs, planner: Planner, written: Written, loaded: LoadedGraph | None
) -> list[Layer]:
    shown, context, plan = job.splits.verdict or job.splits.calibration, job.context, written.plan
    errors = {}
    if shown and plan.layers and job.comparable:
        quantized = written.emitted.model
        errors = measure_layer_errors(planner.rescaled.model, plan, quantized, shown, context)
    rows = describe_layers(planner.rescaled, plan, loaded.kernels if loaded else {}, errors)
    return [row.model_copy(update={"part": job.name or None}) for row in rows]


def _objection(outcome: SearchOutcome | None) -> str:
    """`auto` also promises not to be slower where speed is the goal, however small the file."""
    if outcome is None or outcome.chosen.is_gain:
        return ""
    return "But no quantized form of it is smaller or faster than the float model."
