"""Running the engine in this process, with no service and no Redis."""

from quantry.runner import Runner
from quantry.schemas.report import ProfileReport, Report
from quantry.schemas.task import OnProgress, Task, dump_of


def run_engine(task: Task, progress: OnProgress) -> Report | ProfileReport:
    from quantry.engine import tasks

    if task.kind == "compare":
        assert task.candidate and task.dataset
        return tasks.compare(
            task.model, task.candidate, data=task.dataset, recipe=task.recipe, progress=progress
        )
    assert task.output
    if task.kind == "profile":
        assert task.dataset
        return tasks.profile(
            task.model, task.output, data=task.dataset, recipe=task.recipe, progress=progress
        )
    return tasks.quantize(
        task.model,
        task.output,
        data=task.dataset,
        evaluation=task.evaluation,
        profile=task.profile,
        dump=dump_of(task.output) if task.recipe.dump else None,
        recipe=task.recipe,
        progress=progress,
    )


class Local(Runner):
    def _run(self, task: Task, progress: OnProgress) -> Report | ProfileReport:
        return run_engine(task, progress)


_local = Local()
quantize = _local.quantize
profile = _local.profile
compare = _local.compare
