"""How one output is read and judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from quantry.engine.accuracy.boxes import Detector


@dataclass(frozen=True)
class OutputSpec:
    """What one output holds, going by the recipe's rules and the float model's values."""

    name: str
    numeric: bool
    """Floats have an error of some size. A value of any other type is right or wrong."""
    fixed_axes: tuple[int, ...]
    """The axes whose sizes the model declares."""
    channel_axes: tuple[int, ...]
    """The axes that may hold its channels, the likeliest first."""
    class_axis: int | None
    probabilities: bool
    """Its scores are probabilities, not logits."""
    labelled: bool
    """The data has a label for each of its decisions."""
    mask: str | None
    """The input that marks the positions that count."""
    detector: Detector | None
    recognised: tuple[str, ...]
    """Which of `class_axis` and `mask` were guessed, as no rule gave them."""
    limits: Mapping[str, float] = field(default_factory=dict)
    """The part of the budget that applies to it."""

    @property
    def decides(self) -> bool:
        """Whether its values are decisions, or lead to them."""
        return not self.numeric or self.class_axis is not None or self.detector is not None
