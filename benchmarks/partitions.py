"""How the time to extract partitions grows with the graph.

The graph is a ladder of Abs and Add nodes in which Add is allowed. That is one plain partition,
and the worst case for runnable ones: it must be split at every rung. Each figure is the least
processor time of three extractions from a model already in memory.
"""

import time

import onnx_ir as ir

from benchmarks.commands import header, row
from quantry.engine.partitions.extract import partitions


def ladder(count: int) -> ir.Model:
    """One connected group of Adds, with a cycle through every Abs."""
    start = last = ir.val("x")
    nodes = []
    for _ in range(count // 2):
        nodes.append(ir.node("Abs", [last]))
        nodes.append(ir.node("Add", [last, nodes[-1].outputs[0]]))
        last = nodes[-1].outputs[0]
    return ir.Model(ir.Graph([start], [last], nodes=nodes), ir_version=10)


def seconds(model: ir.Model, runnable: bool) -> float:
    start = time.process_time()
    partitions(model, lambda node: node.op_type == "Add", runnable=runnable)
    return time.process_time() - start


def main() -> None:
    models = ladder(10_000), ladder(100_000)
    header("Partitions", "10,000 nodes", "100,000 nodes", "Ratio")
    for label, runnable in (("plain", False), ("runnable", True)):
        small, large = (min(seconds(model, runnable) for _ in range(3)) for model in models)
        row(label, f"{small:.3f} s", f"{large:.3f} s", f"{large / small:.1f}")


if __name__ == "__main__":
    main()
