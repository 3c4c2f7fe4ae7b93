"""The implementation of each family of metrics that the catalog names."""

from collections.abc import Mapping
from typing import Any

from quantry.catalog.metrics import METRICS, MetricFamilyName
from quantry.engine.accuracy.families.decisions import DecisionMetrics
from quantry.engine.accuracy.families.interface import MetricFamily
from quantry.engine.accuracy.families.power import PowerMetrics
from quantry.engine.accuracy.output_spec import OutputSpec

FAMILIES: Mapping[MetricFamilyName, type[MetricFamily[Any]]] = {
    "power": PowerMetrics,
    "decisions": DecisionMetrics,
}


def applies(metric: str, spec: OutputSpec) -> bool:
    """Whether the metric can be measured on such an output."""
    family = FAMILIES.get(METRICS[metric].family)
    return family is not None and family.applies(metric, spec)
