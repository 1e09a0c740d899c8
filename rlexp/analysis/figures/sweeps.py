"""Final results against each swept number."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from rlexp.analysis import metrics
from rlexp.analysis.figures.layout import Canvas, Chart, Look, Panel, panel_grid
from rlexp.analysis.groups import EnvStudy, Group, by_units, describe, spans_a_decade, split
from rlexp.analysis.statistics import mean_interval
from rlexp.analysis.style import GREY

Samples = dict[float, list[float]]  # each seed's result, by the swept number
MOST_TICKS = 8
MOST_SLICES = 4  # with more combinations of the other settings, one panel averages over them


def sweep_charts(canvas: Canvas, studies: list[EnvStudy], tested: Sequence[str]) -> Iterator[Chart]:
    for key in dict.fromkeys(key for study in studies for key in study.swept_numbers):
        swept = [study for study in studies if key in study.swept_numbers]
        panels = [panel for study in swept for panel in _panels(study, key, tested)]
        panels = [replace(panel, x_label=canvas.names(key)) for panel in panels]
        if not panels:
            continue
        methods = list(dict.fromkeys(group.method for s in studies for group in s.groups))
        figure, placed = panel_grid(canvas, panels, methods, min(max(len(tested), 2), 3))
        for axes, panel, looks in placed:
            _draw(axes, panel, looks)
        caption = "Mean over seeds with its 95% interval. Each faint dot is one seed."
        yield Chart(f"against_{key}", f"Results against {canvas.names(key)}", caption, figure)


def _panels(study: EnvStudy, key: str, tested: Sequence[str]) -> Iterator[Panel[Samples]]:
    def other_settings(group: Group) -> str:
        return describe({name: value for name, value in group.setting.items() if name != key})

    along_key = [group for group in study.groups if key in group.setting]
    slices = split(along_key, other_settings)
    if len(slices) > MOST_SLICES:
        slices = {"averaged over the other settings": along_key}
    for setting, groups in slices.items():
        for metric in map(study.metric, tested):
            for units, alike in by_units(study, groups, metric).items():
                measured = split((g for g in alike if g.values(metric)), lambda g: g.method)
                if lines := {name: _samples(line, key, metric) for name, line in measured.items()}:
                    place = f"{study.name}, {units}" if units else study.name
                    yield Panel(place, setting, lines, key, metrics.title(metric))


def _samples(groups: list[Group], key: str, metric: str) -> Samples:
    """One value a seed, however many groups share the number."""
    samples = {}
    for number, alike in split(groups, lambda group: float(group.setting[key])).items():
        results = [result for group in alike for result in group.by_seed(metric).items()]
        by_seed = split(results, lambda result: result[0]).values()
        samples[number] = [fmean(value for _, value in pairs) for pairs in by_seed]
    return samples


def _draw(axes: Axes, panel: Panel[Samples], looks: list[Look]) -> None:
    numbers = sorted({number for samples in panel.lines.values() for number in samples})
    positions = np.log(numbers) if spans_a_decade(numbers) else np.array(numbers)
    # Methods stand side by side, so that their intervals don't hide each other.
    nudge = min(0.025 * np.ptp(positions), 0.6 * min(np.diff(positions), default=1) / len(looks))
    for index, (samples, look) in enumerate(zip(panel.lines.values(), looks, strict=True)):
        order = sorted(samples)
        x = np.interp(order, numbers, positions) + nudge * (index - (len(looks) - 1) / 2)
        seeds = [samples[number] for number in order]
        mean, low, high = np.array([mean_interval(values) for values in seeds]).T
        dots = np.repeat(x, list(map(len, seeds))), np.concatenate(seeds)
        axes.plot(*dots, ".", color=look.colour, alpha=0.25, markeredgewidth=0, markersize=6)
        axes.vlines(x, low, high, color=look.colour)
        axes.plot(x, mean, color=look.colour, marker=look.marker, markersize=6)
    every = -(-len(numbers) // MOST_TICKS)
    axes.set_xticks(positions[::every], [f"{number:g}" for number in numbers[::every]])
    if panel.y_label == metrics.title("bias"):
        axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
