"""Estimates with their intervals, one a row: readable with two groups and with fifty."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlexp.analysis import metrics
from rlexp.analysis.comparisons import Comparison
from rlexp.analysis.figures.layout import CHARACTER, Canvas, Chart, height_of, set_ticks, wrap
from rlexp.analysis.groups import EnvStudy, comparable, split
from rlexp.analysis.statistics import Estimate
from rlexp.analysis.style import GREY
from rlexp.analysis.summaries import Summaries

COLUMN, NARROWEST_COLUMN, WIDEST_NAME = 24, 11, 30  # ems
MOST_ROWS = 60
INK = "#44546A"  # no method has this colour


class Point(NamedTuple):
    estimate: Estimate
    filled: bool = True
    margin: float = 0  # shaded to either side of 0


class Forest(NamedTuple):
    title: str
    columns: dict[str, dict[str, Point]]  # by the label of the x axis, then by that of the row


def iqm_charts(
    canvas: Canvas, studies: list[EnvStudy], summaries: Summaries, tested: Sequence[str]
) -> Iterator[Chart]:
    forests = []
    for study in studies:
        columns = {
            f"IQM of {metrics.label(metric)}": {
                g.name: Point(summaries[g][metric].iqm) for g in study.groups if g.values(metric)
            }
            for metric in map(study.metric, tested)
            if comparable(study.groups, metric)
        }
        if measured := {label: points for label, points in columns.items() if points}:
            forests.append(Forest(canvas.names(study.name), measured))
    if forests:
        caption = "The mean of the middle half of the seeds, with its 95% bootstrap interval."
        yield Chart("iqm", "Interquartile means", caption, draw_forests(canvas, forests))


def difference_charts(canvas: Canvas, comparisons: list[Comparison]) -> Iterator[Chart]:
    forests = []
    for env, in_env in split(comparisons, lambda c: c.env).items():
        columns = {
            f"Difference in {metrics.label(metric)}": {
                _row_name(canvas, c): Point(c.difference, c.is_decided, c.margin * c.is_tested)
                for by_method in split(of_metric, lambda c: c.method).values()
                for c in by_method
            }
            for metric, of_metric in split(in_env, lambda c: c.metric).items()
            if comparable((group for c in of_metric for group in c.groups), metric)
        }
        title = f"{canvas.names(env)}, against {canvas.names(in_env[0].baseline)}"
        forests += [Forest(title, columns)] if columns else []
    if forests:
        caption = (
            "With 95% intervals. A filled dot has a verdict. The grey stretch is the margin: "
            "differences too small to matter."
        )
        figure = draw_forests(canvas, forests, mark=0)
        yield Chart("differences", "Differences from the baseline", caption, figure)


def _row_name(canvas: Canvas, c: Comparison) -> str:
    setting = f"change along {canvas.names(c.trend.key)}" if c.trend else c.setting
    return f"{c.method}, {setting}" if setting else c.method


def _row_names(forest: Forest) -> list[str]:
    return list(dict.fromkeys(name for points in forest.columns.values() for name in points))


def _shorten(forest: Forest) -> Forest:
    """A search over hundreds of settings is read for its winners."""
    count = len(_row_names(forest))
    if count <= MOST_ROWS:
        return forest
    first = next(iter(forest.columns.values()))
    best = sorted(first, key=lambda name: -first[name].estimate.value)[:MOST_ROWS]
    columns = {
        label: kept
        for label, points in forest.columns.items()
        if (kept := {name: points[name] for name in best if name in points})
    }
    return Forest(f"{forest.title}: the highest {len(best)} of {count}", columns)


def _fold(forest: Forest, columns: int) -> Iterator[Forest]:
    """Columns that don't fit the width go below the others."""
    items = list(forest.columns.items())
    for start in range(0, len(items), columns):
        yield Forest("" if start else forest.title, dict(items[start : start + columns]))


def draw_forests(canvas: Canvas, forests: list[Forest], mark: float | None = None) -> Figure:
    forests = list(map(_shorten, forests))
    longest = max(len(canvas.names(name)) for forest in forests for name in _row_names(forest))
    left = min(longest * CHARACTER + 1, WIDEST_NAME, 0.45 * canvas.width(1000))
    columns = min(max(len(forest.columns) for forest in forests), 4)
    width = canvas.width(left + max(columns, 1.5) * COLUMN)
    columns = min(columns, max(1, int((width - left) / NARROWEST_COLUMN)))
    forests = [part for forest in forests for part in _fold(forest, columns)]
    across = (width - left) / columns
    rows = list(map(_row_names, forests))
    labels = [[wrap(canvas.names(name), left) for name in names] for names in rows]
    heights = [(len(texts) + 0.6) * (height_of(texts) + 0.2) for texts in labels]
    figure = canvas.figure(width, sum(heights) + 6.5 * len(forests))
    grid = figure.add_gridspec(len(forests), columns, height_ratios=heights)
    for row, (forest, names, texts) in enumerate(zip(forests, rows, labels, strict=True)):
        for column, (x_label, points) in enumerate(forest.columns.items()):
            axes = figure.add_subplot(grid[row, column])
            set_ticks(axes, across)
            _draw_points(axes, names, points, mark)
            axes.set_xlabel(wrap(x_label, across))
            if column == 0:
                axes.set_yticks(range(len(names)), texts)
                axes.set_title(wrap(forest.title, 0.85 * (width - left)))
    return figure


def _draw_points(
    axes: Axes, names: list[str], points: dict[str, Point], mark: float | None
) -> None:
    rows = np.array([names.index(name) for name in points])
    value, low, high = np.array([point.estimate for point in points.values()]).T
    margins = np.array([point.margin or math.nan for point in points.values()])
    faces = [INK if point.filled else "white" for point in points.values()]
    across = axes.get_yaxis_transform()
    axes.hlines(range(len(names)), 0, 1, transform=across, color="#E8E8E8", linewidth=0.8)
    axes.hlines(rows, -margins, margins, color="#DDDDDD", linewidth=9)
    axes.hlines(rows, low, high, color=INK)
    axes.scatter(value, rows, s=30, facecolors=faces, edgecolors=INK, zorder=3)
    axes.set(yticks=[], ylim=(len(names) - 0.2, -0.8))
    if mark is not None:
        axes.axvline(mark, color=GREY, linewidth=0.8, linestyle="--")
