"""One pass through a model, which solves each layer and then runs it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx_ir as ir

from quantry.engine.calibration.hessians import Moments
from quantry.engine.calibration.patches import mask_of
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.inspect import constant, only_reader, source
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.graph.sharing import sharing_layers
from quantry.engine.plan.plan import Plan
from quantry.engine.plan.planner import Planner
from quantry.engine.sequential.paired_run import Pair, PairedRun
from quantry.engine.sequential.regression import correction
from quantry.engine.sequential.rows import HELD_OUT_EVERY, LayerRows
from quantry.engine.tensors.arrays import Array, Feed

# These are judgements. Both models' activations are held for about so many rows, or values of the
# widest layer. A layer with under this share of its first Hessian's rows is left as it was solved.
_MOST_ROWS, _MOST_VALUES, _ENOUGH_ROWS = 16384, 1 << 26, 0.75
_HELD_OUT_ROWS = 512


class Walk:
    """Solves the given matmuls and runs the given tables. All other layers count as exact."""

    def __init__(
        self,
        planner: Planner,
        plan: Plan,
        layers: Sequence[Layer],
        nodes: dict[str, ir.Node],
        folder: Path,
    ) -> None:
        self._planner, self._plan, self._layers = planner, plan, layers
        self._nodes, self._folder = nodes, folder

    def solve(
        self, samples: Samples, context: Context, advance: Callable[[float], None]
    ) -> dict[Layer, Solution]:
        """New solutions, for the layers that may change."""
        feeds = self._feeds(samples, context)
        run, masks = self._start(feeds, context), list(map(mask_of, feeds))
        solved = {}
        for done, (layer, table) in enumerate(self._steps):
            advance(done / len(self._steps))
            solution = self._plan.layers[layer]
            if table:
                self._look_up(run, table, solution)
                continue
            inputs = run.compute(source(self._nodes[layer.name]))
            read = [run.is_read(self._nodes_of(weight)[-1]) for weight in layer.weights]
            exact = [
                _outputs(inputs.exact, w.matrix(), w.bias) if r else None
                for w, r in zip(layer.weights, read, strict=True)
            ]
            if self._may_change(layer):
                rows = self._rows(run, layer, inputs, exact[0], masks)
                solved[layer] = solution = self._solve_layer(layer, rows, context) or solution
            for index, (weight, floats) in enumerate(zip(layer.weights, exact, strict=True)):
                result = floats and Pair(floats, _rounded_outputs(inputs.rounded, solution, index))
                run.give(self._nodes_of(weight), result or None)
        return solved

    @cached_property
    def _steps(self) -> list[tuple[Layer, Weight | None]]:
        """Each layer and each table, which may be tied to a later layer, in the graph's order."""
        steps: dict[str, tuple[Layer, Weight | None]] = {}
        for layer in self._layers:
            steps[layer.name] = layer, layer.weights[0] if layer.is_table else None
            if layer.table and self._plan.layers[layer].table:
                steps[layer.table.node] = layer, layer.table
        return [steps[name] for name in self._nodes if name in steps]

    def _start(self, feeds: Sequence[Feed], context: Context) -> PairedRun:
        weights = (w for layer, table in self._steps for w in ([table] if table else layer.weights))
        own = [node for weight in weights for node in self._nodes_of(weight)]
        sums = [node for layer in self._layers if (node := self._sum_after(layer))]
        return PairedRun(self._planner.rescaled.model, feeds, own, sums, context)

    def _feeds(self, samples: Samples, context: Context) -> list[Feed]:
        layer, table = self._steps[0]
        value = source(self._nodes[(table or layer.weights[0]).node], 1 if table else 0)
        (first,) = self._start([samples[0].feed], context).compute(value).exact
        rows = max(first.size // (1 if table else first.shape[-1]), 1)
        most = min(_MOST_ROWS, _MOST_VALUES // max(one.channels for one in self._layers))
        return [sample.feed for sample in samples.first(max(most // rows, HELD_OUT_EVERY))]

    def _nodes_of(self, weight: Weight) -> list[ir.Node]:
        return [self._nodes[name] for name in (weight.node, weight.bias_node) if name]

    def _sum_after(self, layer: Layer) -> ir.Node | None:
        """The node that adds the layer's output to a residual stream."""
        if not layer.is_matmul or len(layer.weights) > 1:
            return None
        output = self._nodes_of(layer.weights[0])[-1].outputs[0]
        node = only_reader(output, "Add", "Sum")
        if node is None or node.name not in self._nodes or len(set(node.inputs)) != 2:
            return None
        return node if all(constant(value) is None for value in node.inputs) else None

    @cached_property
    def _shared(self) -> set[Layer]:
        return sharing_layers(self._plan.layers)

    def _may_change(self, layer: Layer) -> bool:
        """Moving weights that are stored once for several uses would make them several."""
        is_fixed = layer.table or layer in self._shared or layer.is_non_negative
        return layer in self._planner.statistics and not is_fixed

    def _look_up(self, run: PairedRun, table: Weight, solution: Solution) -> None:
        node = self._nodes[table.node]
        indices = run.compute(source(node, 1))
        rounded = (solution.table.weight if solution.table else solution.weights[0]).dequantized()
        exact = [table.array[own] for own in indices.exact]
        run.give([node], Pair(exact, [rounded.T[own] for own in indices.rounded]))

    def _rows(
        self,
        run: PairedRun,
        layer: Layer,
        inputs: Pair,
        outputs: Sequence[Array] | None,
        masks: Sequence[Array | None],
    ) -> LayerRows | None:
        """None if the inputs are empty or differ between the models, as after a filter of boxes."""
        if not (_alike(inputs.exact, inputs.rounded) and all(one.size for one in inputs.exact)):
            return None
        stream = normalised = None
        if outputs and (adding := self._sum_after(layer)):
            ours = self._nodes_of(layer.weights[0])[-1]
            (other,) = (one for one in filter(None, adding.inputs) if one.producer() is not ours)
            stream = run.compute(other) if run.can_compute(other) else None
            if not (stream and _alike(stream.exact, outputs) and _alike(stream.rounded, outputs)):
                stream = None
            elif any("Normalization" in one.op_type for one in adding.successors()):
                normalised = list(map(np.add, stream.exact, outputs))
        return LayerRows.of(
            inputs, stream, normalised, masks, self._planner.problem(layer).has_bias
        )

    @np.errstate(all="ignore")  # what overflows is dropped, and the layer stays as it was solved
    def _solve_layer(
        self, layer: Layer, rows: LayerRows | None, context: Context
    ) -> Solution | None:
        problem, earlier = self._planner.problem(layer), self._planner.statistics[layer]
        if not rows or len(rows.fitted.inputs) < _ENOUGH_ROWS * earlier.count:
            return None
        handler = HANDLERS[self._plan.layers[layer].form]
        matrix = np.hstack([weight.matrix() for weight in layer.weights])
        moved = correction(matrix, rows.fitted, rows.held_out)
        if moved is not None:
            offset = rows.means.shortfall(matrix, slice(None)) - rows.means.inputs @ moved
            layer = _with_weights(layer, matrix + moved, offset[0])
        mean, unseen = rows.means.inputs[0], rows.held_out.inputs
        moments = Moments(
            rows.fitted.hessian[None],
            mean,
            len(rows.fitted.inputs),
            np.stack([earlier.lows, earlier.highs], 1),
            unseen[:: -(-len(unseen) // _HELD_OUT_ROWS) or 1] + mean,
        )
        statistics = moments.statistics(layer, self._folder / "hessian", context.algebra)
        if statistics is None or not len(unseen):
            return None
        problem = replace(problem, layer=layer, statistics=statistics)
        solution = handler.solve(problem, handler.design(problem), None)
        steps = () if moved is None else ("error-correction",)
        return replace(solution, steps=(*steps, *solution.steps))


def _with_weights(layer: Layer, matrix: Array, offset: Array) -> Layer:
    weights, start = [], 0
    for weight in layer.weights:
        own = slice(start, start := start + weight.shape[1])
        bias = None if weight.bias is None else weight.bias + offset[own]
        weights.append(replace(weight, array=weight.from_matrix(matrix[:, own]), bias=bias))
    return replace(layer, weights=tuple(weights))


def _alike(ours: Sequence[Array], theirs: Sequence[Array]) -> bool:
    return all(one.shape == other.shape for one, other in zip(ours, theirs, strict=True))


def _outputs(inputs: Sequence[Array], matrix: Array, bias: Array | None) -> list[Array]:
    def product(array: Array) -> Array:
        result = (array.reshape(-1, len(matrix)) @ matrix).reshape(
            *array.shape[:-1], matrix.shape[1]
        )
        return result if bias is None else result + bias

    return list(ordered_map(product, inputs))


def _rounded_outputs(inputs: Sequence[Array], solution: Solution, index: int) -> list[Array]:
    matrix = solution.weights[index].dequantized()
    if solution.smoothing.factors is not None:
        matrix *= solution.smoothing.factors[:, None]
    return _outputs(inputs, matrix, solution.biases[index])
