"""Telling a model's task from the recipe, the folder's files and the model's own ends."""

import re
from collections.abc import Callable
from pkgutil import resolve_name

from quantry.catalog.metrics import METRICS
from quantry.catalog.tasks import TASKS, TaskRow
from quantry.engine.accuracy.fixes import limits_of
from quantry.engine.data.signature import declared_dims
from quantry.engine.loops.decoder import Decoder
from quantry.engine.tasks.interface import Task, TaskSetup
from quantry.files.wording import quoted
from quantry.schemas.recipe import Recipe

_BY_ENCODER_INPUT = {
    "input_features": "speech-to-text",
    "input_values": "speech-to-text",
    "pixel_values": "image-to-text",
}
_VECTORS = re.compile(r"last_hidden_state|\w+_embed(ding)?s?|pooler_output")


def asks_for_a_task(recipe: Recipe) -> bool:
    """Whether the recipe makes sense only under a task."""
    return bool(recipe.task or recipe.states or _task_keys(recipe))


def recognise(setup: TaskSetup, streams: bool = False) -> Task:
    """The model's task. `streams` says that the data lacks states that the model plainly has."""
    name, sign = _found(setup, streams)
    make: Callable[[TaskRow, TaskSetup, str], Task] = resolve_name(TASKS[name].module)
    return make(TASKS[name], setup, f"The task is {name}, going by {sign}.")


def _task_keys(recipe: Recipe) -> list[str]:
    return [key for key in limits_of(recipe.budget) if METRICS[key].family == "task"]


def _found(setup: TaskSetup, streams: bool) -> tuple[str, str]:
    recipe, configs, graph = setup.recipe, setup.configs, setup.first.model.graph
    inputs, outputs = ([str(one.name) for one in side] for side in (graph.inputs, graph.outputs))
    if recipe.task:
        return recipe.task, "the recipe"
    if recipe.states or streams:
        return "streaming", "the recipe's `states`" if recipe.states else "the names of its states"
    if configs.voice:
        return "text-to-speech", "its Piper configuration"
    if "encoder" in setup.models:
        named = (name for key, name in _BY_ENCODER_INPUT.items() if key in inputs)
        return next(named, "text-to-text"), "its encoder's inputs"
    if (decoder := Decoder.of(setup.first.model)) and decoder.presents:
        return "text-generation", "its key-value cache"
    # A checkpoint of any architecture may have been exported without its head.
    if not any("logits" in name for name in outputs):
        if configs.pooling:
            return "embedding", "1_Pooling/config.json"
        if vectors := list(filter(_VECTORS.fullmatch, outputs)):
            return "embedding", f"its output {quoted(vectors[0])}"
    if found := _by_architecture(setup):
        return found
    for key in _task_keys(recipe)[:1]:
        return next(
            row.name for row in TASKS.values() if key in row.metrics
        ), f"the limit on `{key}`"
    return "tensors", "the lack of any sign of another"


def _by_architecture(setup: TaskSetup) -> tuple[str, str] | None:
    config, graph = setup.configs.model, setup.first.model.graph
    if config.pretrained_cfg:
        return "classification", "its timm configuration"
    for architecture in config.architectures[:1]:
        sign = f"{quoted(architecture)} in config.json"
        scores = (declared_dims(graph.outputs[0]) or (None,))[-1]
        if architecture.endswith("SequenceClassification") and scores == 1:
            return "ranking", f"{sign}, and its single score"
        for row in TASKS.values():
            if row.architectures and re.search(f"({row.architectures})$", architecture):
                return row.name, sign
    return None
