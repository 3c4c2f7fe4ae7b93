"""The manual's plots, which are drawn from its tables."""

from itertools import groupby

import matplotlib.pyplot as plt

_COLOURS = {"Quantry": "#4f52d9", "llama.cpp": "#0a8f9e"}
_OTHER = "#945c00"


def rows_of(table):
    lines = (line.strip("|").split("|") for line in table.splitlines() if line.startswith("|"))
    titles, _, *rows = ([cell.strip() for cell in line] for line in lines)
    return [dict(zip(titles, row, strict=True)) for row in rows]


def draw_peers(table, path):
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for panel, column in zip(panels, ("SQNR, dB", "Speed-up"), strict=True):
        for shift, is_ours, label in ((-0.2, True, "Quantry"), (0.2, False, "ONNX Runtime, tuned")):
            own = [one for one in rows_of(table) if (one["Tool"] == "Quantry") == is_ours]
            places, values = range(len(own)), [float(one[column]) for one in own]
            colour = _COLOURS.get(label, _OTHER)
            panel.barh([at + shift for at in places], values, 0.4, color=colour, label=label)
            panel.set_yticks(places, [one["Model"] for one in own])
        panel.set_xlabel(f"{column} (higher is better)")
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(path, dpi=100)


def draw_language_frontier(table, path):
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for panel, column in zip(panels, ("KL on prose", "KL on code"), strict=True):
        for tool, rows in groupby(rows_of(table), lambda one: one["Tool"]):
            points = sorted((float(one["MB"]), float(one[column]), one["Request"]) for one in rows)
            sizes, divergences, _ = zip(*points, strict=True)
            panel.plot(sizes, divergences, "o-", color=_COLOURS.get(tool, _OTHER), label=tool)
            for *place, request in points:
                panel.annotate(request, place, (5, 3), textcoords="offset points", fontsize=7)
        panel.set(yscale="log", xlabel="MB", title=f"{column} (lower is better)", xlim=(75, 165))
    panels[0].legend()
    figure.savefig(path, dpi=100)
