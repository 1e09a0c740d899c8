"""Grids of panels, with their titles and legends."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rlexp.analysis.names import Names
from rlexp.analysis.style import COLOURS, MARKERS, value_formatter

Data = TypeVar("Data")

MOST_LINES = 5  # in a panel that had to be split
MOST_PANELS = 24
# Lengths are in ems, so that they follow the font size.
CHARACTER, TEXT_LINE = 0.58, 1.5
NARROWEST_PANEL, LONGEST_NAME = 18, 42
_PANEL_WIDTHS = {1: 52, 2: 38, 3: 30}  # by the number of columns, unless a width is given


class Chart(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


class Look(NamedTuple):
    colour: str
    marker: str


@dataclass
class Panel(Generic[Data]):
    place: str  # panels of one place share a scale
    setting: str
    lines: dict[str, Data]  # the baseline comes first
    x_label: str
    y_label: str
    part: str = ""


@dataclass
class Canvas:
    """What the user chose for all figures."""

    names: Names
    font_size: float
    inches: float | None

    def width(self, natural: float) -> float:
        return self.inches * 72 / self.font_size if self.inches else natural

    def figure(self, width: float, height: float) -> Figure:
        em = self.font_size / 72
        layout = ConstrainedLayoutEngine(w_pad=0.6 * em, h_pad=0.4 * em)
        return Figure(figsize=(width * em, height * em), layout=layout)


def wrap(text: str, ems: float, lines: int = 2) -> str:
    """Too long a text loses its middle, since names often differ only at the end."""
    width = max(int(ems / CHARACTER), 6)
    if len(text) > width * lines:
        half = width * lines // 2 - 1
        text = f"{text[:half]}…{text[-half:]}"
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(wrapped)


def height_of(texts: Sequence[str]) -> float:
    """Of the tallest."""
    return TEXT_LINE * max(text.count("\n") + 1 for text in texts)


def set_ticks(axes: Axes, width: float) -> None:
    for axis, bins in ((axes.xaxis, min(5, int(width / 5))), (axes.yaxis, 6)):
        axis.set_major_locator(MaxNLocator(max(bins, 2), steps=[1, 2, 2.5, 5, 10], min_n_ticks=2))
        axis.set_major_formatter(value_formatter())


def panel_grid(
    canvas: Canvas, panels: Sequence[Panel[Data]], methods: Sequence[str], columns: int = 3
) -> tuple[Figure, list[tuple[Axes, Panel[Data], list[Look]]]]:
    """Axes for each panel, and a look for each of its lines.

    While there are colours enough, each of `methods` keeps its own under one legend. Beyond that,
    crowded panels are split and each has its own legend.
    """
    shared = len(methods) <= len(COLOURS)
    if not shared:
        panels = [part for panel in panels for part in _uncrowd(panel)]
    hidden, panels = len(panels) - MOST_PANELS, panels[:MOST_PANELS]
    fitting = max(1, int(canvas.width(1000) / NARROWEST_PANEL))
    columns = min(len(panels), fitting, 2 if len(panels) == 4 and columns == 3 else columns)
    rows = math.ceil(len(panels) / columns)
    width = canvas.width(columns * _PANEL_WIDTHS.get(columns, 24))
    across, up = width / columns, min(0.62 * width / columns, 24) + 3

    drawn = [method for method in methods if any(method in panel.lines for panel in panels)]
    room = min((width if shared else across - 5) - 5, LONGEST_NAME * CHARACTER)
    # Matplotlib hides a label that starts with _.
    labels = {method: re.sub("^_", " _", wrap(canvas.names(method), room)) for method in drawn}
    longest = max(len(line) for label in labels.values() for line in label.splitlines())
    per_row = max(1, int(width / (longest * CHARACTER + 4)))
    entries = rows * max(len(panel.lines) for panel in panels)
    legends = height_of(list(labels.values())) * (-(-len(drawn) // per_row) if shared else entries)
    titles = [wrap(_title(canvas, panel), across - 6, lines=3) for panel in panels]
    figure = canvas.figure(width, rows * (up + height_of(titles)) + legends + 1)

    placed = []
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True), start=1):
        axes = figure.add_subplot(rows, columns, index)
        set_ticks(axes, across)
        x_label, y_label = wrap(panel.x_label, across - 4), wrap(panel.y_label, up - 2)
        repeats = (index - 1) % columns and panel.y_label == panels[index - 2].y_label
        axes.set(title=title, xlabel=x_label, ylabel="" if repeats else y_label)
        order = list(methods if shared else panel.lines)
        looks = [_look(order.index(method)) for method in panel.lines]
        placed.append((axes, panel, looks))
        if not shared:
            own = [labels[method] for method in panel.lines]
            axes.legend(
                _keys(looks),
                own,
                loc="upper left",
                bbox_to_anchor=(0, 0),
                borderaxespad=0,
                title=" \n ",  # room for the ticks and the label of the x axis
            )
    if shared:
        keys = _keys([_look(methods.index(method)) for method in drawn])
        figure.legend(keys, labels.values(), loc="outside upper left", ncols=per_row)
    if hidden > 0:
        figure.supxlabel(f"{hidden} more panels are not drawn: report on fewer runs to see them.")
    return figure, placed


def _title(canvas: Canvas, panel: Panel[Data]) -> str:
    return canvas.names(", ".join(filter(None, [panel.place, panel.setting, panel.part])))


def _look(index: int) -> Look:
    return Look(COLOURS[index], MARKERS[index])


def _keys(looks: list[Look]) -> list[Line2D]:
    return [Line2D([], [], color=look.colour, marker=look.marker) for look in looks]


def _uncrowd(panel: Panel[Data]) -> list[Panel[Data]]:
    baseline, *others = panel.lines.items()
    parts = max(1, math.ceil(len(others) / (MOST_LINES - 1)))
    size = math.ceil(len(others) / parts)
    return [
        replace(
            panel,
            lines=dict([baseline, *others[part * size : (part + 1) * size]]),
            part=f"part {part + 1} of {parts}" if parts > 1 else "",
        )
        for part in range(parts)
    ]
