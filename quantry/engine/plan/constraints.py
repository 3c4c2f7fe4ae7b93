"""What is settled about a model before any form is chosen: by the recipe, and by its training."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import onnx_ir as ir

from quantry.catalog.targets import Target
from quantry.engine.algorithms.binarisation.binarise import Binarisation
from quantry.engine.calibration.hessians import InputStatistics
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.choices import Choice, Choices


@dataclass(frozen=True)
class Constraints:
    """The target, the recipe's choice for each node, and the layers of one or two bits."""

    target: Target
    default: Choice
    choices: Choices
    binarisation: Binarisation = field(default_factory=Binarisation)

    def covering(self, model: ir.Model) -> "Constraints":
        """The same, with the recipe's defaults for nodes that rescaling has added to the model."""
        names = (str(node.name) for node in model.graph.all_nodes())
        return replace(self, choices={**dict.fromkeys(names, self.default), **self.choices})

    def layers(self, model: ir.Model) -> list[Layer]:
        """The model's layers. Matmuls share one only if the same is asked of them."""

        def settings(name: str) -> Hashable:
            if name in self.binarisation.layers:
                return name
            return self.choices[name], name in self.binarisation.upstream

        return find_layers(model, settings)

    def problem(self, layer: Layer, statistics: InputStatistics | None = None) -> LayerProblem:
        """The layer as a form's handler takes it."""
        choice = self.choices[layer.name]
        return LayerProblem(
            layer,
            self.target,
            choice.block_size,
            choice.symmetry == "power-of-two",
            statistics,
            self.binarisation.layers.get(layer.name),
        )
