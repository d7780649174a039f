"""The peers benchmark's figures as an SVG."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

_OURS, _PEER, _INK = "#1f6feb", "#b1bac4", "#24292f"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "chart",
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "text.color": _INK,
}


class Bar(NamedTuple):
    label: str
    ours: bool
    values: Sequence[float]
    """One for each column."""


def draw(path: Path, title: str, columns: Sequence[str], groups: Mapping[str, Sequence[Bar]]) -> None:
    """A row of panels for each group. Every panel has a linear scale of its own, from zero."""
    heights = [len(bars) for bars in groups.values()]
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(10, 0.6 + 0.6 * len(heights) + 0.3 * sum(heights)), layout="constrained")
        figure.suptitle(title, x=0.01, ha="left", fontsize=13, fontweight="bold")
        grid = figure.subplots(len(groups), len(columns), height_ratios=heights, sharey="row", squeeze=False)
        for panels, (group, bars) in zip(grid, groups.items(), strict=True):
            for index, (panel, column) in enumerate(zip(panels, columns, strict=True)):
                values = [bar.values[index] for bar in bars]
                drawn = panel.barh([bar.label for bar in bars], values, 0.7, color=[_colour(bar) for bar in bars])
                panel.bar_label(drawn, [f"{value:,.0f}" for value in values], padding=4)
                panel.set_title(column, loc="left", fontsize=10, pad=8)
                panel.set(xticks=[], xlim=(0, max(*values, 1) * 1.3), ylim=(len(bars) - 0.5, -0.5))
                panel.tick_params(length=0, pad=8)
                panel.spines[["top", "right", "bottom"]].set_visible(False)
                panel.spines["left"].set_color(_PEER)
            panels[0].annotate(
                group, (0, 1), (-8, 8), xycoords="axes fraction", textcoords="offset points", ha="right", weight="bold"
            )
        figure.savefig(
            path, metadata={"Date": None, "Creator": None, "Title": title} if path.suffix == ".svg" else None
        )


def _colour(bar: Bar) -> str:
    return _OURS if bar.ours else _PEER
