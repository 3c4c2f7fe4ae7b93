"""The planners of all the parts of a model, seen as one, so that they can share one budget."""

from collections.abc import Sequence

from quantry.catalog.forms import Form
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.options import Options
from quantry.engine.plan.plan import Mix
from quantry.engine.plan.planner import Planner


class JointPlanner:
    """Answers for any layer, by asking the planner of its part."""

    def __init__(self, planners: Sequence[Planner]) -> None:
        self.planners = planners
        self.owners = {layer: planner for planner in planners for layer in planner.options}
        self.options: Options = {layer: own.options[layer] for layer, own in self.owners.items()}

    def noise(self, layer: Layer, form: Form) -> float:
        """See `Planner.noise`."""
        return self.owners[layer].noise(layer, form)

    def problem(self, layer: Layer) -> LayerProblem:
        """See `Planner.problem`."""
        return self.owners[layer].problem(layer)

    def follows_a_convolution(self, layer: Layer) -> bool:
        """See `Planner.follows_a_convolution`."""
        return self.owners[layer].follows_a_convolution(layer)

    def by_part(self, mix: Mix) -> list[Mix]:
        """Each part's share of the mix."""
        return [{layer: mix[layer] for layer in own.options} for own in self.planners]

    def unified(self, mix: Mix) -> Mix:
        """See `Planner.unified`."""
        shares = zip(self.planners, self.by_part(mix), strict=True)
        return {layer: form for own, share in shares for layer, form in own.unified(share).items()}
