"""Estimates with their intervals, one a row: readable with two groups and with fifty."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlexp.analysis.comparisons import TESTED, Comparison
from rlexp.analysis.figures.layout import BOTTOM, CHARACTER, Chart, add_axes, label_axes, wrap
from rlexp.analysis.groups import EnvStudy, comparable, split
from rlexp.analysis.sentences import METRIC_NAMES
from rlexp.analysis.statistics import Estimate
from rlexp.analysis.style import COLOURS, GREY
from rlexp.analysis.summaries import Summaries

WIDTH, GAP, TOP, WIDEST_NAME = 3.4, 0.4, 0.4, 3.8  # inches
MOST_ROWS = 60


class Point(NamedTuple):
    estimate: Estimate
    filled: bool = True


class Forest(NamedTuple):
    title: str
    columns: dict[str, dict[str, Point]]  # by the label of the x axis, then by that of the row


def iqm_charts(studies: list[EnvStudy], summaries: Summaries) -> Iterator[Chart]:
    forests = []
    for study in studies:
        columns = {
            f"IQM of {METRIC_NAMES[metric]}": {
                g.name: Point(summaries[g][metric].iqm) for g in study.groups if g.values(metric)
            }
            for metric in map(study.metric, TESTED)
            if comparable(study.groups, metric)
        }
        if measured := {label: points for label, points in columns.items() if points}:
            forests.append(Forest(study.name, measured))
    if forests:
        caption = "The mean of the middle half of the seeds, with its 95% bootstrap interval."
        yield Chart("iqm", "Interquartile means", caption, _draw(forests, mark_zero=False))


def difference_charts(comparisons: list[Comparison]) -> Iterator[Chart]:
    forests = []
    for env, in_env in split(comparisons, lambda c: c.env).items():
        columns = {
            f"Difference in {METRIC_NAMES[metric]}": {
                _row_name(c): Point(c.difference, c.is_conclusive)
                for by_method in split(of_metric, lambda c: c.method).values()
                for c in by_method
            }
            for metric, of_metric in split(in_env, lambda c: c.metric).items()
        }
        forests.append(Forest(f"{env}, against {in_env[0].baseline}", columns))
    if forests:
        caption = "With 95% Welch intervals. A dot is filled if it survives Holm's correction."
        yield Chart("differences", "Differences from the baseline", caption, _draw(forests, True))


def _row_name(c: Comparison) -> str:
    setting = f"change along {c.trend.key}" if c.trend else c.setting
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


def _draw(forests: list[Forest], mark_zero: bool) -> Figure:
    forests = list(map(_shorten, forests))
    rows = list(map(_row_names, forests))
    longest = max(len(name) for names in rows for name in names) * CHARACTER
    left = min(longest, WIDEST_NAME) + 0.3
    row_height = 0.22 if longest <= WIDEST_NAME else 0.36
    heights = [row_height * (len(names) + 0.6) for names in rows]
    width = left + max(len(forest.columns) for forest in forests) * (WIDTH + GAP)
    figure = Figure(figsize=(width, sum(heights) + len(forests) * (TOP + BOTTOM)))
    top = figure.get_figheight()
    for forest, names, height in zip(forests, rows, heights, strict=True):
        bottom = top - TOP - height
        for index, (x_label, points) in enumerate(forest.columns.items()):
            axes = add_axes(figure, left + index * (WIDTH + GAP), bottom, WIDTH, height)
            label_axes(axes, "" if index else wrap(forest.title, 0.9 * (width - left), 1), x_label)
            _draw_points(axes, names, points, mark_zero)
            if index == 0:
                for row, name in enumerate(names):  # far cheaper than a tick for each
                    place = axes.get_yaxis_transform()
                    label = wrap(name, WIDEST_NAME)
                    axes.text(-0.03, row, label, transform=place, ha="right", va="center")
        top = bottom - BOTTOM
    return figure


def _draw_points(axes: Axes, names: list[str], points: dict[str, Point], mark_zero: bool) -> None:
    rows = np.array([names.index(name) for name in points])
    value, low, high = np.array([point.estimate for point in points.values()]).T
    faces = [COLOURS[1] if point.filled else "white" for point in points.values()]
    across = axes.get_yaxis_transform()
    axes.hlines(range(len(names)), 0, 1, transform=across, color="#E8E8E8", linewidth=0.8)
    axes.hlines(rows, low, high, color=COLOURS[1])
    axes.scatter(value, rows, s=30, facecolors=faces, edgecolors=COLOURS[1], zorder=3)
    axes.set(yticks=[], ylim=(len(names) - 0.2, -0.8))
    if mark_zero:
        axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
