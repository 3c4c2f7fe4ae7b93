"""Numbers as text. A metric's unit and digits come from its row in the catalog."""

from quantry.catalog.metrics import METRICS

_UNITS = {"dB": (1, " dB"), "%": (100, "%"), "pt": (100, " pt"), "": (1, "")}
"""For each unit, what a stored value is multiplied by, and what follows the number."""

_EXACT_DIGITS = range(6, 18)  # from the default of `:g` to the 17 that tell any two floats apart


def label(metric: str) -> str:
    """Give a metric's label, or its name if it comes from a later release."""
    return METRICS[metric].label if metric in METRICS else metric.capitalize()


def figure(metric: str, value: float | None) -> str:
    """Write a metric's value in its unit, with its usual digits. No value is a dash."""
    if value is None:
        return "-"
    decimals = METRICS[metric].decimals if metric in METRICS else None
    return _written(metric, value, ".3g" if decimals is None else f".{decimals}f")


def exact_figure(metric: str, value: float) -> str:
    """Write a limit as it was given, since rounding would turn 99.95% into 100.0%."""
    return _written(metric, value, ".12g")  # 12 digits hide what the change of unit adds


def figure_beside(metric: str, value: float | None, limit: float | None) -> str:
    """Write a value with enough digits to show on which side of its limit it lies."""
    if value is None or limit is None or figure(metric, value) != figure(metric, limit):
        return figure(metric, value)
    for digits in _EXACT_DIGITS:
        if (text := _written(metric, value, f".{digits}g")) != _written(
            metric, limit, f".{digits}g"
        ):
            return text
    return exact_figure(metric, value)


def times(ratio: float | None) -> str:
    """Write a speed-up or a ratio of sizes. No ratio is a dash."""
    return "-" if ratio is None else f"{ratio:.2f}x"


def duration(ms: float) -> str:
    """Write a latency with at least three significant digits."""
    return f"{ms:.1f} ms" if ms >= 10 else f"{ms:.3g} ms"


def _written(metric: str, value: float, spec: str) -> str:
    factor, suffix = _UNITS[METRICS[metric].unit if metric in METRICS else ""]
    return f"{value * factor:{spec}}{suffix}"
