"""Curves over training, pooled over seeds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from rlexp.analysis.figures.layout import MOST_LINES, Canvas, Chart, Look, Panel, panel_grid
from rlexp.analysis.groups import EnvStudy, Group, by_units, contenders, split
from rlexp.analysis.metrics import TRAIN_COLUMN
from rlexp.analysis.statistics import t_margin
from rlexp.analysis.style import GREY, count_formatter
from rlexp.analysis.text import printable
from rlexp.analysis.traces import Trace

CURVES = {
    "train_return": ("Training return", "Each run is smoothed by its moving average first."),
    "eval_return": ("Evaluation return", "The greedy policy, on the evaluation episodes."),
    "max_q": ("Max Q", "The smoothed max Q of the states visited in training."),
    "bias": ("Bias", "The critic's estimate less the discounted return that the policy gets."),
}
MOST_LOOSE = 20  # unfinished runs of a group that are drawn
WIDE_RANGE = 1000  # a positive column that spans this factor gets a log scale


class Band(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    margin: np.ndarray
    complete: np.ndarray  # where every run has a value


def pool(traces: Sequence[Trace]) -> Band:
    """Runs of unequal length on the steps of the longest, for as long as half of them last.

    No run is extended past its end. Once one has ended, the rest are no longer a fair sample:
    on CartPole the runs that learn take more steps. So there is no margin from there on.
    """
    steps = max(traces, key=lambda line: line.steps[-1]).steps
    steps = np.union1d(steps, [min(line.steps[-1] for line in traces)])
    values = np.array([np.interp(steps, *line, left=np.nan, right=np.nan) for line in traces])
    enough = 2 * np.isfinite(values).sum(axis=0) >= len(traces)
    steps, values = steps[enough], values[:, enough]
    margin = t_margin(values) if len(traces) > 1 else np.full(len(steps), np.nan)
    return Band(steps, np.nanmean(values, axis=0), margin, np.isfinite(values).all(axis=0))


class Curves(NamedTuple):
    """One group's."""

    band: Band | None  # of the runs that finished
    loose: list[Trace]  # of the others, as far as they have come


def learning_charts(
    canvas: Canvas, studies: list[EnvStudy], columns: Sequence[str]
) -> Iterator[Chart]:
    curves = CURVES | {TRAIN_COLUMN + c: (printable(c), "From train.csv.") for c in columns}
    for curve, (title, meaning) in curves.items():
        panels = [panel for study in studies for panel in _panels(study, curve, title)]
        if not panels:
            continue
        figure, placed = panel_grid(canvas, panels, contenders(studies))
        for axes, panel, looks in placed:
            for lines, look in zip(panel.lines.values(), looks, strict=True):
                _draw(axes, lines, look, shade=0.15 if len(looks) <= MOST_LINES else 0.07)
            if curve in ("max_q", "bias"):
                axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
            axes.xaxis.set_major_formatter(count_formatter())
            axes.set_xlim(left=0)
        for same_place in split(placed, lambda item: item[1].place).values():
            _share_scale([a for a, _, _ in same_place], [p for _, p, _ in same_place], curve)
        drawn = [lines for panel in panels for lines in panel.lines.values()]
        caption = [meaning]
        if bands := [band for band, _ in drawn if band]:
            caption += ["Mean over seeds with its 95% band."]
        if not all(band.complete.all() for band in bands):
            caption += ["It is dotted where some runs have no value."]
        if any(lines.loose for lines in drawn):
            caption += ["Each thin dashed line is a run that hasn't finished."]
        yield Chart(f"curve_{curve}", title, " ".join(caption), figure)


def _panels(study: EnvStudy, curve: str, title: str) -> Iterator[Panel[Curves]]:
    for setting, contest in study.contests.items():
        for units, groups in by_units(study, contest, curve).items():
            curves = {study.contender(group): _curves(group, curve) for group in groups}
            if lines := {name: own for name, own in curves.items() if own.band or own.loose}:
                place = f"{study.name}, {units}" if units else study.name
                yield Panel(place, setting, lines, "Step", title)


def _curves(group: Group, curve: str) -> Curves:
    runs = [run for run in group.runs if curve in run.curves]
    traces = [run.curves[curve] for run in runs if run.status == "finished"]
    band = pool(traces) if any(len(line.steps) > 1 for line in traces) else None
    loose = [run.curves[curve] for run in runs if run.status != "finished"]
    return Curves(band if band and len(band.steps) else None, loose[:MOST_LOOSE])


def _draw(axes: Axes, curves: Curves, look: Look, shade: float) -> None:
    for line in curves.loose:
        marker = "." if len(line.steps) == 1 else ""
        axes.plot(*line, color=look.colour, linewidth=0.7, linestyle="--", marker=marker)
    if curves.band is None:
        return
    steps, mean, margin, complete = curves.band
    if not complete.all():
        axes.plot(steps, mean, color=look.colour, linestyle=":", linewidth=1.2)
    steps, mean, margin = steps[complete], mean[complete], margin[complete]
    axes.fill_between(steps, mean - margin, mean + margin, color=look.colour, alpha=shade, lw=0)
    marks = np.unique(np.searchsorted(steps, np.linspace(0.1, 0.9, 5) * steps.max(initial=0)))
    axes.plot(steps, mean, color=look.colour, marker=look.marker, markevery=marks[: len(steps)])


def _share_scale(row: list[Axes], panels: list[Panel[Curves]], curve: str) -> None:
    drawn = [curves for panel in panels for curves in panel.lines.values()]
    lines = [[band.mean] if band else [line.values for line in loose] for band, loose in drawn]
    means = np.concatenate([values for of_group in lines for values in of_group])
    logarithmic = curve not in CURVES and 0 < WIDE_RANGE * means.min() < means.max()
    low, high = min(axes.get_ylim()[0] for axes in row), max(axes.get_ylim()[1] for axes in row)
    # With two or three seeds the band dwarfs the curves, so it may run off the panel.
    room = np.ptp(means) or np.inf
    low, high = max(low, means.min() - room), min(high, means.max() + room)
    for axes in row:
        if logarithmic:
            axes.set(yscale="log", ylim=(means.min() / 2, means.max() * 2))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        else:
            axes.set_ylim(low, high)
