"""Giving each layer the block size that makes the best use of its bytes."""

import math
from dataclasses import replace

from quantry.catalog.forms import BLOCK_FORMS, FORMS
from quantry.catalog.targets import BlockSize
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.forms.weight_noise import block_noise, unscaled_noise
from quantry.engine.plan.planner import Planner
from quantry.schemas.recipe import Recipe

# Sizes are compared in this form, near which most of a small file's layers end up.
_USUAL_FORM = "w4"


def with_best_blocks(planner: Planner, recipe: Recipe) -> Planner:
    """Where `auto` looks for a small file, choose the block sizes that the recipe leaves open."""
    is_open = not (recipe.block_size or any(rule.block_size for rule in recipe.rules))
    if not (recipe.scheme == "auto" and (recipe.goal == "size" or recipe.max_size) and is_open):
        return planner
    choices = dict(planner.constraints.choices)
    for layer, forms in planner.options.items():
        if len(forms) > 1 and layer.is_matmul and set(forms) & set(BLOCK_FORMS):
            size = best_block(planner.problem(layer))
            choices |= {name: replace(choices[name], block_size=size) for name in layer.nodes}
    return replace(planner, constraints=replace(planner.constraints, choices=choices))


def best_block(problem: LayerProblem) -> BlockSize:
    """A bit a weight takes three quarters off the noise, so smaller blocks must do better."""
    handler, bits = HANDLERS[_USUAL_FORM], FORMS[_USUAL_FORM].weights.bits

    def price(size: int) -> float:
        sized = replace(problem, block_size=size)
        if not handler.applies(sized):
            return math.inf
        noise = unscaled_noise(problem, block_noise(problem, bits, size))
        return math.log(noise + 1e-30, 4) + 8 * handler.stored_bytes(sized) / problem.layer.size

    return min(problem.target.block_sizes, key=price)
