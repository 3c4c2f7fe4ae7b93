"""One pass through a model, which solves each layer and then runs it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx_ir as ir

from quantry.engine.calibration.hessians import WIDEST_BLOCK, Moments, block_count
from quantry.engine.calibration.patches import mask_of
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.compute.spill import spilled
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.inspect import is_constant, only_reader, source
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.graph.sharing import sharing_layers
from quantry.engine.partitions.blocks import blocks_of, is_large
from quantry.engine.plan.plan import Mix
from quantry.engine.plan.planner import Planner
from quantry.engine.sequential.paired_run import Pair, PairedRun
from quantry.engine.sequential.regression import corrected
from quantry.engine.sequential.rows import HELD_OUT_EVERY, LayerRows
from quantry.engine.tensors.arrays import Array, Feed

# These are judgements. Both models' activations are held for about so many rows, or values of the
# widest layer. A layer with under this share of its first Hessian's rows is left as it was solved.
_FEWEST_ROWS, _MOST_ROWS, _MOST_VALUES, _ENOUGH_ROWS = 6144, 16384, 1 << 26, 0.75
_HELD_OUT_ROWS = _BATCH_ROWS = 512


class Walk:
    """Solves the given matmuls and runs the given tables. All other layers count as exact."""

    def __init__(self, planner: Planner, forms: Mix, context: Context) -> None:
        self._planner, self._forms, self._context = planner, forms, context
        self._layers = list(forms)
        self._nodes = {str(node.name): node for node in planner.rescaled.model.graph}
        mix = [(one.name, forms[one], planner.problem(one).block_size) for one in forms]
        self._saved = planner.saved.given("in order", mix)

    def solve(self, samples: Samples, advance: Callable[[float], None]) -> dict[Layer, Solution]:
        """New solutions, for the layers that may change."""
        saved = self._saved.given(samples.digests)
        changing = [layer for layer, table in self._steps if not table and self._may_change(layer)]
        solved = {layer: found for layer in changing if (found := saved.load(layer.name))}
        if len(solved) == len(changing):
            return solved
        feeds = self._feeds(samples)
        run, masks = self._start(feeds), list(map(mask_of, feeds))
        done, state = saved.load_passing() or (0, None)
        if state and all(one in solved for one, _ in self._steps[:done] if one in changing):
            run.resume(state)
        else:
            done = 0
        for at, (layer, table) in list(enumerate(self._steps))[done:]:
            self._context.reach_block(*self._blocks[(table or layer.weights[0]).node])
            advance(at / len(self._steps))
            if table:
                self._look_up(run, table, self._solved_alone(layer))
                continue
            inputs = run.compute(source(self._nodes[layer.name]))
            exact = self._exact_outputs(run, layer, inputs)
            if layer in changing and layer not in solved:
                found = self._solve_layer(layer, self._rows(run, layer, inputs, exact[0], masks))
                solved[layer] = saved.save(layer.name, found or self._solved_alone(layer))
            solution = solved.get(layer) or self._solved_alone(layer)
            for index, (weight, floats) in enumerate(zip(layer.weights, exact, strict=True)):
                result = floats and Pair(floats, _rounded_outputs(inputs.rounded, solution, index))
                run.give(self._nodes_of(weight), result or None)
            saved.save_passing((at + 1, run.state))
        return solved

    def _solved_alone(self, layer: Layer) -> Solution:
        return self._planner.solution(layer, self._forms[layer])

    def _exact_outputs(
        self, run: PairedRun, layer: Layer, inputs: Pair
    ) -> list[Sequence[Array] | None]:
        """Each weight's results in the float model, if anything reads them."""
        return [
            _outputs(inputs.exact, weight.matrix(), weight.bias)
            if run.is_read(self._nodes_of(weight)[-1])
            else None
            for weight in layer.weights
        ]

    @cached_property
    def _blocks(self) -> dict[str, tuple[int, int]]:
        """Each node's block, and the number of blocks. They are only for the job's progress."""
        model = self._planner.rescaled.model
        blocks = [one.nodes for one in blocks_of(model.graph)] if is_large(model) else []
        found = {str(node.name): (at, len(blocks)) for at, own in enumerate(blocks) for node in own}
        return dict.fromkeys(self._nodes, (0, 1)) | found

    @cached_property
    def _steps(self) -> list[tuple[Layer, Weight | None]]:
        """Each layer and each table, which may be tied to a later layer, in the graph's order."""
        steps: dict[str, tuple[Layer, Weight | None]] = {}
        for layer in self._layers:
            steps[layer.name] = layer, layer.weights[0] if layer.is_table else None
            if layer.table:
                steps[layer.table.node] = layer, layer.table
        return [steps[name] for name in self._nodes if name in steps]

    def _start(self, feeds: Sequence[Feed]) -> PairedRun:
        weights = (w for layer, table in self._steps for w in ([table] if table else layer.weights))
        own = [node for weight in weights for node in self._nodes_of(weight)]
        sums = [node for layer in self._layers if (node := self._sum_after(layer))]
        return PairedRun(self._planner.rescaled.model, feeds, own, sums, self._context)

    def _feeds(self, samples: Samples) -> list[Feed]:
        layer, table = self._steps[0]
        value = source(self._nodes[(table or layer.weights[0]).node], 1 if table else 0)
        (first,) = self._start([samples[0].feed]).compute(value).exact
        rows = max(first.size // (1 if table else first.shape[-1]), 1)
        fitting = _MOST_VALUES // max(one.channels for one in self._layers)
        most = int(np.clip(fitting, _FEWEST_ROWS, _MOST_ROWS))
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
        return node if all(not is_constant(value) for value in node.inputs) else None

    @cached_property
    def _shared(self) -> set[Layer]:
        return sharing_layers(self._planner.options)

    def _may_change(self, layer: Layer) -> bool:
        """Moving weights that are stored once for several uses would make them several."""
        is_fixed = layer.table or layer in self._shared or layer.is_non_negative
        return layer in self._planner.statistics and not is_fixed

    def _look_up(self, run: PairedRun, table: Weight, solution: Solution) -> None:
        node = self._nodes[table.node]
        indices = run.compute(source(node, 1))
        integers = solution.table.weight if solution.table else solution.weights[0]

        def rows(columns: Callable[[Array], Array], ids: Array) -> Array:
            found: Array = spilled(columns(ids.ravel()).T.reshape(*ids.shape, table.shape[0]))
            return found

        exact = [rows(table.matrix, ids) for ids in indices.exact]
        rounded = [
            rows(lambda at: integers.columns(at).dequantized(), ids) for ids in indices.rounded
        ]
        run.give([node], Pair(exact, rounded))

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
                normalised = stream.exact, outputs
        return LayerRows.of(
            inputs, stream, normalised, masks, self._planner.problem(layer).has_bias
        )

    @np.errstate(all="ignore")  # what overflows is dropped, and the layer stays as it was solved
    def _solve_layer(self, layer: Layer, rows: LayerRows | None) -> Solution | None:
        problem, earlier = self._planner.problem(layer), self._planner.statistics[layer]
        if not rows or len(rows.fitted.inputs) < _ENOUGH_ROWS * earlier.count:
            return None
        # A Hessian that is wider than half its rows is mostly noise, and slow to factor.
        widest = max(len(rows.fitted.inputs) // 2, WIDEST_BLOCK)
        handler, hessian = (
            HANDLERS[self._forms[layer]],
            rows.fitted.hessian(block_count(layer, widest)),
        )
        moved = corrected(layer, hessian, rows.fitted, rows.held_out, rows.means)
        mean, unseen = rows.means.inputs[0], rows.held_out.inputs
        moments = Moments(
            hessian,
            mean,
            len(rows.fitted.inputs),
            np.stack([earlier.lows, earlier.highs], 1),
            unseen[:: -(-len(unseen) // _HELD_OUT_ROWS) or 1] + mean,
        )
        statistics = moments.statistics(layer)
        if statistics is None or not len(unseen):
            return None
        problem = replace(problem, layer=moved or layer, statistics=statistics)
        solution = handler.solve(problem, handler.design(problem), None)
        steps = () if moved is None else ("error-correction",)
        return replace(solution, steps=(*steps, *solution.steps))


def _alike(ours: Sequence[Array], theirs: Sequence[Array]) -> bool:
    return all(one.shape == other.shape for one, other in zip(ours, theirs, strict=True))


def _outputs(inputs: Sequence[Array], matrix: Array, bias: Array | None) -> list[Array]:
    def products(arrays: Sequence[Array]) -> list[Array]:
        rows = [array.reshape(-1, len(matrix)) for array in arrays]
        result = spilled(np.vstack(rows) @ matrix + (0 if bias is None else bias))
        parts = np.split(result, np.cumsum([len(one) for one in rows])[:-1])
        shapes = ((*array.shape[:-1], matrix.shape[1]) for array in arrays)
        return list(map(np.reshape, parts, shapes))

    # Samples go together, as each product packs the whole matrix anew.
    each = min(_BATCH_ROWS * len(matrix) // max(inputs[0].size, 1), len(inputs) // 2) or 1
    batches = (inputs[start : start + each] for start in range(0, len(inputs), each))
    return [one for batch in ordered_map(products, batches) for one in batch]


def _rounded_outputs(inputs: Sequence[Array], solution: Solution, index: int) -> list[Array]:
    matrix = solution.weights[index].dequantized()
    if solution.smoothing.factors is not None:
        matrix *= solution.smoothing.factors[:, None]
    return _outputs(inputs, matrix, solution.biases[index])
