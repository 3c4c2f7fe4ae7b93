"""How one output is read and judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from quantry.engine.accuracy.boxes import Detector

Origin = Literal["fixed", "label", "ranking", "selection", "amount"]
"""What discrete values are: independent of any float, labels, a top-k list, a list of any length,
or rounded amounts."""


@dataclass(frozen=True)
class OutputSpec:
    """What one output holds, going by the recipe's rules and the float model's values."""

    name: str
    numeric: bool
    """Its errors have a size: it holds floats, or integers that are amounts."""
    discrete: bool
    """It holds integers, booleans or strings, each of which is equal or not."""
    fixed_axes: tuple[int, ...]
    """The axes whose sizes the model declares."""
    channel_axes: tuple[int, ...]
    """The axes that may hold its channels, the likeliest first."""
    class_axis: int | None = None
    probabilities: bool = False
    """Its scores are probabilities, not logits."""
    threshold: float | None = None
    """Each of its values decides yes above this."""
    mask: str | None = None
    """The input that marks the positions that count."""
    detector: Detector | None = None
    origin: Origin = "label"
    squashed: bool = False
    """It comes after an operator, such as Sigmoid, that keeps values between -1 and 1."""
    labelled: bool = False
    """The data has a label for each of its decisions."""
    classes: tuple[Any, ...] | None = None
    """The model's own name for each class, where it has any. Otherwise classes count from 0."""
    axis_by_labels: bool = False
    """Nothing but the shape of the labels suggests its class axis."""
    labels_in_doubt: bool = False
    """The samples do not show that the float model beats chance on the labels."""
    recognised: tuple[str, ...] = ()
    """Which of `class_axis`, `threshold` and `mask` were guessed, as no rule gave them."""
    budget: Mapping[str, float] = field(default_factory=dict)
    """The recipe's limits for this output, whether or not they apply to it."""
    limits: Mapping[str, float] = field(default_factory=dict)
    """The part of the budget that applies to it."""
    implied: Mapping[str, float] = field(default_factory=dict)
    """The further limits that follow from the budget."""

    subject: str = ""
    """What a sentence calls it, if it is a task's result and not an output."""

    @property
    def has_scores(self) -> bool:
        """Whether its values are scores, from which classes or yes and no are decided."""
        return self.class_axis is not None or self.threshold is not None

    @property
    def decides(self) -> bool:
        """Whether its values are decisions, or lead to them."""
        return self.discrete or self.has_scores or self.detector is not None

    @property
    def is_list(self) -> bool:
        """Whether its values are a list of indices, in which near ties may change places."""
        return self.discrete and self.origin in ("ranking", "selection")

    @property
    def logit_axis(self) -> int | None:
        """The class axis of logits, along which adding one number to all changes nothing."""
        return None if self.probabilities else self.class_axis
