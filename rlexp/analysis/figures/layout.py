"""Panels and legends, placed by arithmetic in inches so that each figure is drawn only once."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rlexp.analysis.style import COLOURS, MARKERS, value_formatter

Data = TypeVar("Data")

CHARACTER, TEXT_LINE = 0.075, 0.19  # inches, at the house font size
MOST_LINES = 5  # in a panel that had to be split
MOST_PANELS = 24
LEFT, RIGHT, BOTTOM = 0.85, 0.2, 0.55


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
    env: str
    setting: str
    lines: dict[str, Data]  # the baseline comes first
    x_label: str
    y_label: str
    part: str = ""

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.env, self.setting, self.part]))


def wrap(text: str, inches: float, lines: int = 2) -> str:
    """Too long a text loses its middle, since names often differ only at the end."""
    width = int(inches / CHARACTER)
    if len(text) > width * lines:
        half = width * lines // 2 - 1
        text = f"{text[:half]}…{text[-half:]}"
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(wrapped)


def panel_grid(
    panels: Sequence[Panel[Data]], names: Sequence[str], columns: int = 3
) -> tuple[Figure, list[tuple[Axes, Panel[Data], list[Look]]]]:
    """Axes for each panel, and a look for each of its lines.

    While there are colours enough, each of `names` keeps its own under one legend. Beyond that,
    crowded panels are split and each has its own legend.
    """
    shared = len(names) <= len(COLOURS)
    if not shared:
        panels = [part for panel in panels for part in _uncrowd(panel)]
    hidden, panels = len(panels) - MOST_PANELS, panels[:MOST_PANELS]
    columns = min(len(panels), 2 if len(panels) == 4 and columns == 3 else columns)
    rows = math.ceil(len(panels) / columns)
    width, height = {1: (5.6, 3.0), 2: (4.1, 2.6)}.get(columns, (2.9, 2.3))
    cell_width = LEFT + width + RIGHT
    titles = [wrap(panel.title, width * 0.9, lines=3) for panel in panels]
    top = 0.15 + TEXT_LINE * max(title.count("\n") + 1 for title in titles)

    drawn = [name for name in names if any(name in panel.lines for panel in panels)]
    entry_width = min(max(map(len, drawn)) * CHARACTER, 3.2) + 0.65
    legend_columns = max(1, int((columns * cell_width - LEFT) / entry_width))
    entry_height = TEXT_LINE * (1 + any("\n" in wrap(name, 3.2) for name in drawn))
    header = 0.12 + entry_height * math.ceil(len(drawn) / legend_columns) if shared else 0.0
    footer = 0.0 if shared else 0.1 + entry_height * max(len(panel.lines) for panel in panels)
    header += TEXT_LINE * (hidden > 0)
    cell_height = top + height + BOTTOM + footer
    figure = Figure(figsize=(columns * cell_width, header + rows * cell_height))

    if hidden > 0:
        note = f"{hidden} more panels are not drawn: report on fewer runs to see them."
        figure.text(0.995, 1 - 0.03 / figure.get_figheight(), note, ha="right", va="top")

    placed = []
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        left = index % columns * cell_width + LEFT
        bottom = (rows - 1 - index // columns) * cell_height + BOTTOM + footer
        axes = add_axes(figure, left, bottom, width, height)
        label_axes(axes, title, panel.x_label, panel.y_label)
        order = list(names if shared else panel.lines)
        placed.append((axes, panel, [_look(order.index(name)) for name in panel.lines]))
        if not shared:
            _legend(figure, list(panel.lines), order, (left - 0.4, bottom - BOTTOM), 1)
    if shared:
        _legend(figure, drawn, list(names), (LEFT, figure.get_figheight() - 0.1), legend_columns)
    return figure, placed


def add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    for axis, bins in ((axes.xaxis, 5), (axes.yaxis, 6)):
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(value_formatter())
    return axes


def label_axes(axes: Axes, title: str, x_label: str, y_label: str = "") -> None:
    width, height = axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi
    axes.set(title=title, xlabel=wrap(x_label, width + 0.4, 1), ylabel=wrap(y_label, height + 0.4))
    axes.xaxis.set_label_coords(0.5, -0.26 / height)
    axes.yaxis.set_label_coords(-0.56 / width, 0.5)


def _look(index: int) -> Look:
    return Look(COLOURS[index], MARKERS[index])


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


def _legend(
    figure: Figure, names: list[str], order: list[str], corner: tuple[float, float], columns: int
) -> None:
    looks = [_look(order.index(name)) for name in names]
    figure.legend(
        [Line2D([], [], color=look.colour, marker=look.marker) for look in looks],
        [f" {wrap(name, 3.2)}" for name in names],  # Matplotlib hides a label that starts with _
        loc="upper left",
        bbox_to_anchor=tuple(corner / figure.get_size_inches()),
        ncols=columns,
        borderaxespad=0,
        borderpad=0,
        labelspacing=0.4,
        handletextpad=0.4,
    )
