"""How devices fared on graphs whose right results are known."""

from pydantic import Field

from quantry.schemas.measurements import Device, Reported
from quantry.schemas.report import Verdict


class Failure(Reported):
    """One graph on which a device departs from the golden result."""

    case: str
    seed: int | None = Field(description="Null for an exact probe.")
    operators: list[str]
    operand_type: str
    message: str
    bundle: str | None = Field(default=None, description="The file that replays it.")


class KnownFault(Reported):
    """A documented fault of a runtime, which its smallest case has just shown on this device."""

    name: str
    description: str
    failures: list[Failure]


class DeviceConformance(Reported):
    """Each graph counts once: as passed, failed, known or skipped."""

    name: str
    device: Device | None = Field(default=None, description="Null for a split across several.")
    passed: int = 0
    failed: int = 0
    known: int = Field(default=0, description="Wrong results that `known_faults` account for.")
    skipped: int = 0
    skip_reasons: dict[str, int] = Field(default={})
    failures: list[Failure] = Field(default=[])
    known_faults: list[KnownFault] = Field(default=[])


class ConformanceReport(Reported):
    """The result of a `conformance` job, or of a replay."""

    version: int = 1
    verdict: Verdict
    summary: str
    graphs: int
    devices: list[DeviceConformance]
    splits: list[DeviceConformance] = Field(
        default=[], description="The same graphs, each divided among several devices."
    )
    bundles: list[str] = Field(default=[], description="The name of every file that was written.")
