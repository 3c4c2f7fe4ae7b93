"""How a recipe supplies inputs that the data does not hold as arrays."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class InputRule(BaseModel):
    """How to make the inputs whose names match."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    fill: Literal["empty", "zeros", "ones", "positions"] | None = None
