"""What the recipe and its rules say about each node."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import onnx_ir as ir

from quantry.catalog.forms import BINARY_FORMS, FORMS, Form
from quantry.catalog.schemes import SCHEMES, Scheme
from quantry.catalog.targets import BlockSize, Symmetry, Target
from quantry.engine.context import Context
from quantry.engine.graph.inspect import all_nodes
from quantry.engine.graph.name_patterns import matching
from quantry.errors import InputError
from quantry.schemas.recipe import Calibration, Recipe, Rule


@dataclass(frozen=True)
class Choice:
    """The recipe's settings for one node, once the rules have been applied."""

    scheme: Scheme
    """Or `float`, which a rule may ask for."""
    calibration: Calibration
    symmetry: Symmetry
    block_size: BlockSize
    form: Form | None = None
    ruled: bool = False
    """A rule set the scheme or the form."""

    @property
    def forms(self) -> tuple[Form, ...]:
        """The forms that it asks for."""
        if self.form:
            return (self.form,)
        return ("float",) if self.scheme == "float" else SCHEMES[self.scheme].forms


Choices = Mapping[str, Choice]


def default_choice(recipe: Recipe, target: Target) -> Choice:
    """The settings of a node that no rule matches."""
    return Choice(
        recipe.scheme,
        recipe.calibration,
        recipe.symmetry or target.symmetries[0],
        recipe.block_size or target.block_sizes[0],
    )


def resolve_choices(
    recipe: Recipe, target: Target, model: ir.Model, upload: ir.Model, context: Context
) -> Choices:
    """Apply the rules to the prepared model. They may also name nodes that only the upload has."""
    operators = _operators(model)
    choices = dict.fromkeys(operators, default_choice(recipe, target))
    uploaded = _operators(upload)
    for rule in recipe.rules:
        is_exact = rule.name in operators and not rule.op and not set("*?[") & set(str(rule.name))
        names = [str(rule.name)] if is_exact else _matched(rule, uploaded | operators, uploaded)
        if not (present := [name for name in names if name in choices]):
            context.warn(
                "rule_without_effect",
                f"The rule for {rule.name or rule.op!r} has no effect: its nodes were folded into "
                "their neighbours before quantizing. Name the layer beside them instead.",
            )
        settings = rule.model_dump(exclude={"name", "op", "part"}, exclude_none=True)
        if rule.scheme or rule.form:
            settings |= {"form": rule.form, "ruled": True}
        for name in present:
            choices[name] = replace(choices[name], **settings)
    return choices


def asked_binary_bits(choices: Choices, target: Target) -> dict[str, int | None]:
    """The activation bits for the nodes that may get one-bit weights.

    Under `auto` they are None, which asks only for what a layer was trained to.
    """
    asked: dict[str, int | None] = {}
    for name, choice in choices.items() if target.forms.intersection(BINARY_FORMS) else ():
        if choice.scheme == "auto" and not choice.form:
            asked[name] = None
        elif choice.forms[0] in BINARY_FORMS:
            asked[name] = FORMS[choice.forms[0]].activations.bits
    return asked


def _operators(model: ir.Model) -> dict[str, str]:
    nodes = enumerate(all_nodes(model))
    return {node.name or f"\0{index}": node.op_type for index, node in nodes}


def _matched(rule: Rule, operators: dict[str, str], uploaded: dict[str, str]) -> list[str]:
    names = matching(rule.name, operators, "node") if rule.name else list(operators)
    if rule.op:
        types = matching(rule.op, [*operators.values(), *uploaded.values()], "operator type")
        names = [n for n in names if operators[n] in types or uploaded.get(n) in types]
    if not names:
        raise InputError("no_match", f"No node named {rule.name!r} is a {rule.op!r}.")
    return names
