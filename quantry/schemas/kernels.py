"""Whether the device computes what the quantized graph says."""

from typing import Literal

from pydantic import Field

from quantry.schemas.measurements import Reported


class Kernels(Reported):
    """Whether the device computes what the quantized graph says."""

    verdict: Literal["passed", "failed", "unverified"] = "unverified"
    layer: str | None = Field(default=None, description="The first at which the device departs.")
    reason: str | None = Field(
        default=None, description="How it departs, or why layers could not be judged."
    )
    judged: int = Field(default=0, description="How many layers were judged.")
    not_integer: list[str] = Field(
        default=[], description="Quantized layers that run a float kernel."
    )
