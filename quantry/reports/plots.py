"""The geometry of the plots. `page/parts.html` draws it, and so does all the escaping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from quantry.reports.figures import figure, times
from quantry.reports.words import candidate_notes, file_size
from quantry.schemas.report import Histogram, Layer, Report

_MOST_COLUMNS = 250
"""One dot for about every four of the plot's 1,000 units of width, so they can be told apart."""
_CEILING_DB = 80
"""Higher SQNRs are drawn here. A judgement: nearly exact layers would flatten the others."""
_MINI_WIDTH, _MINI_HEIGHT = 200, 56


@dataclass(frozen=True)
class Axis:
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    title: str
    low: float
    high: float
    start: int
    end: int
    least_step: float = 0

    @classmethod
    def around(cls, title: str, values: Sequence[float], start: int, end: int) -> "Axis":
        """Make an axis that holds the values, with a margin at each end."""
        low, high = min(values), max(values)
        margin = max((high - low) * 0.1, abs(high) * 0.02) or 1
        return cls(title, low - margin, high + margin, start, end)

    def at(self, value: float) -> float:
        """Give the position of a value, in pixels."""
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The positions and labels of up to eight round values."""
        rough = max((self.high - self.low) / 7, self.least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= rough)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.at(count * step), f"{count * step:,g}") for count in steps]


@dataclass(frozen=True)
class Dot:
    """One point of a plot. Its `kind` is a class of the style sheet."""

    x: float
    y: float
    kind: str
    title: str


@dataclass
class Plot:
    """A chart of dots and one line, in pixels."""

    width: int
    height: int
    x: Axis
    y: Axis
    dots: list[Dot] = field(default_factory=list)
    line: list[tuple[float, float]] = field(default_factory=list)
    floor: float | None = None
    """The budget, in the units of `y`."""


@dataclass(frozen=True)
class Bars:
    """A histogram, with the ends of the range that its layer keeps."""

    path: str
    low: float
    high: float
    kept: tuple[float, float] | None
    width: int = _MINI_WIDTH
    height: int = _MINI_HEIGHT


def frontier(report: Report, *, by_speed: bool) -> Plot | None:
    """Plot the candidates' SQNR against their speed-up or their size, if there are any."""
    tried = report.search.candidates if report.search else []
    places = [
        (across, each.sqnr_db, each)
        for each in tried
        if (across := each.speedup if by_speed else each.bytes / 1e6) and each.sqnr_db is not None
    ]
    if not places:
        return None
    floors = {output.budget.get("sqnr_db") for output in report.outputs if output.budget}
    floor = floors.pop() if len(floors) == 1 else None
    levels = [min(level, _CEILING_DB) for _, level, _ in places]
    title = "Speed-up over float" if by_speed else "Size in MB"
    x = Axis.around(title, [across for across, _, _ in places], 52, 468)
    y = Axis.around("SQNR in dB", levels if floor is None else [*levels, floor], 236, 12)
    plot = Plot(480, 280, x, y, floor=floor)
    for (across, _, each), level in zip(places, levels, strict=True):
        kind = "chosen" if each.chosen else "within" if each.within_budget else "outside"
        figures = [figure("sqnr_db", each.sqnr_db), times(each.speedup)]
        about = ", ".join(filter(None, [*figures, file_size(each.bytes), candidate_notes(each)]))
        plot.dots.append(Dot(x.at(across), y.at(level), kind, f"{each.name}: {about}"))
    # From the cheapest on, the line joins those that are more accurate than any before them.
    for dot in sorted(plot.dots, key=lambda dot: (-dot.x if by_speed else dot.x, dot.y)):
        if not plot.line or dot.y < plot.line[-1][1]:
            plot.line.append((dot.x, dot.y))
    plot.dots.sort(key=lambda dot: dot.kind == "chosen")
    return plot


def error_by_layer(layers: Sequence[Layer]) -> Plot | None:
    """Plot each layer's SQNR. Where layers are too many, the worst of each run stands for it."""
    measured = [layer for layer in layers if layer.sqnr_db is not None]
    if not measured:
        return None
    own = _lowest([layer.sqnr_db for layer in measured])
    accumulated = _lowest([layer.accumulated_sqnr_db for layer in measured])
    x = Axis("Layers with weights, in the graph's order", 0.5, len(measured) + 0.5, 52, 988, 1)
    y = Axis.around("SQNR in dB", [level for level, _ in own + accumulated], 236, 12)
    plot = Plot(1000, 280, x, y, line=[(x.at(i + 1), y.at(level)) for level, i in accumulated])
    for level, index in own:
        layer = measured[index]
        title = f"{layer.name} ({layer.form}): {figure('sqnr_db', layer.sqnr_db)}"
        plot.dots.append(Dot(x.at(index + 1), y.at(level), "own", title))
    return plot


def _lowest(levels: Sequence[float | None]) -> list[tuple[float, int]]:
    known = [(min(level, _CEILING_DB), i) for i, level in enumerate(levels) if level is not None]
    run = math.ceil(len(known) / _MOST_COLUMNS) or 1
    return [min(known[start : start + run]) for start in range(0, len(known), run)]


def bars(histogram: Histogram, kept: tuple[float, float] | None) -> Bars:
    """Lay out a histogram with logarithmic heights, so that the rare extreme values show."""
    low, high = min(histogram.low, *kept or [math.inf]), max(histogram.high, *kept or [-math.inf])
    x = Axis("", low, high if high > low else low + abs(low) + 1, 1, _MINI_WIDTH - 1)
    left, right = x.at(histogram.low), x.at(histogram.high)
    step = (right - left) / max(len(histogram.counts), 1)
    tallest = math.log1p(max(histogram.counts, default=0))
    path = "".join(
        f"M{left + index * step:.1f} {_MINI_HEIGHT}"
        f"v-{math.log1p(count) / tallest * (_MINI_HEIGHT - 4):.0f}"
        f"h{max(step - 1, 1):.1f}V{_MINI_HEIGHT}z"
        for index, count in enumerate(histogram.counts)
        if count > 0
    )
    return Bars(path, low, high, (x.at(kept[0]), x.at(kept[1])) if kept else None)
