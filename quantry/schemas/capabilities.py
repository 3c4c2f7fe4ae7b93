"""The tables, as the API publishes them."""

from pydantic import BaseModel

from quantry.catalog.operators import OPERATORS
from quantry.catalog.schemes import SCHEMES, schemes_of
from quantry.catalog.targets import TARGETS


class SchemeCapability(BaseModel):
    name: str
    description: str
    needs_data: bool


class TargetCapability(BaseModel):
    name: str
    description: str
    schemes: list[str]
    simulated: bool


class OperatorCapability(BaseModel):
    name: str
    forms: list[str]


class EngineCapabilities(BaseModel):
    schemes: list[SchemeCapability]
    targets: list[TargetCapability]
    operators: list[OperatorCapability]


def engine_capabilities() -> EngineCapabilities:
    return EngineCapabilities(
        schemes=[
            SchemeCapability(name=name, description=row.description, needs_data=row.needs_data)
            for name, row in SCHEMES.items()
        ],
        targets=[
            TargetCapability(
                name=name,
                description=row.description,
                schemes=list(schemes_of(row)),
                simulated=row.device is None,
            )
            for name, row in TARGETS.items()
        ],
        operators=[
            OperatorCapability(name=name, forms=list(row.forms or ("static", "int16", "fp16")))
            for name, row in OPERATORS.items()
        ],
    )
