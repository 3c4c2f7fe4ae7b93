"""Who runs a graph: one device, or several that each take some of its operators."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_ir as ir

from quantry.catalog.devices import CPU, REFERENCE
from quantry.engine.conformance.cases import Case
from quantry.engine.conformance.isolation import Isolation
from quantry.engine.conformance.makers import MAKERS
from quantry.engine.devices.interface import DeviceBackend, on_disk
from quantry.engine.devices.registry import get_device
from quantry.engine.graph.inspect import is_op, operand
from quantry.engine.partitions.chain import PartitionedSession
from quantry.engine.partitions.extract import Allowed

SYNTHETIC = "synthetic"
_SYNTHETIC_DEVICES = 3

Excuse = Callable[[DeviceBackend, ir.Node], bool]
"""Whether the reference is to run this operator in place of this device."""


@dataclass(frozen=True)
class Lineup:
    """The devices that share the running of each case."""

    name: str
    devices: Sequence[DeviceBackend]
    """The seed deals the catalog's operators among them. The last also takes any other."""

    @property
    def may_skip(self) -> bool:
        return any(device.name != REFERENCE.name for device in self.devices)

    def within(self, isolation: Isolation) -> "Lineup":
        return Lineup(self.name, [isolation.around(device) for device in self.devices])

    def run(self, case: Case, scratch: Path, excuse: Excuse | None = None) -> list[Any]:
        if len(self.devices) == 1 and excuse is None:
            with on_disk(case.model, scratch) as path:
                return self.devices[0].open(path).run(case.feed)
        model = case.model.clone()
        dealer = random.Random(case.seed or 0)
        dealt = {op: dealer.randrange(len(self.devices)) for op in MAKERS}
        taken: list[set[ir.Node]] = [set() for _ in range(len(self.devices) + 1)]
        for node in model.graph:
            host = _host(node)
            index = dealt.get(host.op_type, len(self.devices) - 1)
            taken[-1 if excuse and excuse(self.devices[index], host) else index].add(node)
        devices = [*self.devices, get_device(REFERENCE.name)]
        takers: list[Allowed] = [nodes.__contains__ for nodes in taken]
        return PartitionedSession(model, list(zip(devices, takers, strict=True)), scratch).run(
            case.feed
        )


def alone(device: DeviceBackend) -> Lineup:
    """A lineup of one device."""
    return Lineup(device.name, [device])


def synthetic() -> Lineup:
    """A lineup of copies of the reference, where a wrong result is a fault of the splitting."""
    return Lineup(SYNTHETIC, [get_device(REFERENCE.name)] * _SYNTHETIC_DEVICES)


def together(devices: Sequence[DeviceBackend]) -> Lineup:
    """A lineup of all these devices, in which the CPU takes what is left."""
    members = [*(device for device in devices if device.name != CPU.name), get_device(CPU.name)]
    return Lineup("+".join(device.name for device in members), members)


def named(name: str) -> Lineup:
    """The lineup that a report or a bundle calls by this name."""
    if name == SYNTHETIC:
        return synthetic()
    return Lineup(name, [get_device(member) for member in name.split("+")])


def _host(node: ir.Node) -> ir.Node:
    """The operator of a node's QDQ group: apart from it, no integer kernel would be tried."""
    if is_op(node, "DequantizeLinear"):
        return next(iter(node.outputs[0].consumers()), node)
    source = operand(node, 0) if is_op(node, "QuantizeLinear") else None
    return (source.producer() if source else None) or node
