"""Matching the keys of a sample to the model's inputs."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from quantry.engine.data.axes import is_cache, is_cache_flag, is_mask, is_positions
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import LABELS, UNNAMED, Arrays
from quantry.errors import InputError
from quantry.files.wording import listed, recipe_fields
from quantry.schemas.inputs import Fill


def by_input(arrays: Arrays, inputs: Mapping[str, Input], where: str) -> tuple[Arrays, list[str]]:
    """The arrays of inputs and labels under their names, and the keys that are left over."""
    required = [name for name, each in inputs.items() if each.required]
    named = {key: array for key, array in arrays.items() if key in inputs or key == LABELS}
    extra = [key for key in arrays if key not in named]
    if extra == [UNNAMED] and len(required) == 1 and required[0] not in named:
        return {required[0]: arrays[UNNAMED], **named}, []
    missing = [name for name in required if name not in named]
    if missing or not named.keys() & inputs.keys():
        lacking = f"lacks {listed(missing)}" if missing else "holds none of the model's inputs"
        advice, fix = _remedy([inputs[name] for name in missing], UNNAMED in extra)
        raise InputError(
            "missing_inputs",
            f"{where} {lacking}. It has {listed(arrays)}; the model takes {listed(inputs)}. "
            f"{advice}",
            fix,
        )
    return named, extra


def _remedy(missing: list[Input], unnamed: bool) -> tuple[str, dict[str, Any] | None]:
    fills = {_pattern(each): _usual_fill(each) for each in missing}
    if not fills or not all(fills.values()):
        if unnamed:
            return "Name the arrays as you save them: `numpy.savez(file, INPUT=array)`.", None
        return "Give every input, under its exact name.", None
    fix = {"inputs": [{"name": name, "fill": fill} for name, fill in fills.items()]}
    fields = recipe_fields(**fix)
    return f"Add that to the data, or have it filled in by adding {fields} to the recipe.", fix


def _pattern(each: Input) -> str:
    """One glob for the many layers of a cache."""
    return re.sub(r"\d.*", "*", each.name) if is_cache(each) else each.name


def with_usual_fills(inputs: Mapping[str, Input]) -> dict[str, Input]:
    """The inputs, with a fill for each mask, cache or count of positions that has no rule."""
    return {name: replace(one, fill=one.fill or _usual_fill(one)) for name, one in inputs.items()}


def _usual_fill(each: Input) -> Fill | None:
    if is_cache(each):
        return "empty"
    if is_mask(each):
        return "ones"
    if is_positions(each):
        return "positions"
    return "zeros" if is_cache_flag(each) or "token_type" in each.name else None
