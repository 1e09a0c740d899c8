"""A search's progress, which settings mattered, and the score against each."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rlexp.analysis.figures.layout import NARROWEST_PANEL, Canvas, Chart, set_ticks, wrap
from rlexp.analysis.searches import Tuned
from rlexp.analysis.style import COLOURS, GREY
from rlexp.analysis.text import plural, printable
from rlexp.search.ranges import Range, written
from rlexp.search.record import Trial

_LOOKS: dict[str, dict] = {
    "dropped early": {"marker": "o", "color": "#B0B0B0", "markersize": 3.5},
    "given more seeds": {"marker": "o", "color": COLOURS[1]},
    "failed": {"marker": "x", "color": COLOURS[4]},
    "preset": {"marker": "D", "color": COLOURS[0], "markersize": 6},
    "winner": {"marker": "*", "color": COLOURS[2], "markersize": 12},
}
_MOST_TICKS = 7


def search_charts(canvas: Canvas, methods: list[Tuned]) -> Iterator[Chart]:
    if methods:
        yield _progress(canvas, methods)
    if weighed := [tuned for tuned in methods if tuned.method.importance]:
        yield _importance(canvas, weighed)
    stems = [tuned.method.stem for tuned in methods]
    for number, tuned in enumerate(methods):
        again = f"_{number}" * (tuned.method.stem in stems[:number])  # from another search
        yield _slices(canvas, tuned, f"search_scores_{tuned.method.stem}{again}")


def _grid(
    canvas: Canvas, count: int, across: float, up: float, most: int, **shared: bool
) -> tuple[Figure, list[Axes]]:
    most = min(most, max(1, int(canvas.width(1000) / NARROWEST_PANEL)))
    rows = math.ceil(count / most)
    columns = math.ceil(count / rows)
    figure = canvas.figure(canvas.width(max(columns * across, 48)), rows * up + 3)
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)  # type: ignore[call-overload]
    for spare in grid[count:]:
        spare.remove()
    for axes in grid[:count]:
        set_ticks(axes, across)
    return figure, grid[:count]


def _legend(figure: Figure) -> None:
    keys = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    shown = [name for name in (*_LOOKS, "best so far") if name in keys]
    columns = len(shown) if figure.get_figwidth() > 6 else 3
    figure.legend([keys[name] for name in shown], shown, loc="outside upper left", ncols=columns)


def _kinds(tuned: Tuned, trial: Trial) -> list[str]:
    special = ["preset"] * (not trial.number) + ["winner"] * (trial is tuned.winner)
    if trial.error:
        return ["failed"]
    return special or ["given more seeds" if trial.seeds > _first(tuned) else "dropped early"]


def _first(tuned: Tuned) -> int:
    return tuned.search.tune.seeds[0]


def _score_label(tuned: Tuned) -> str:
    return f"Score, first {plural(_first(tuned), 'seed').removeprefix('1 ')}"


def _dots(axes: Axes, tuned: Tuned, across: dict[int, float]) -> None:
    """A trial that failed has no score, and lies level with the worst."""
    scores = tuned.first_scores
    shown = [t for t in tuned.method.trials if t.number in across and (t.scores or t.error)]
    for kind, look in _LOOKS.items():
        if numbers := [trial.number for trial in shown if kind in _kinds(tuned, trial)]:
            heights = [scores.get(number, min(scores.values())) for number in numbers]
            axes.plot([across[n] for n in numbers], heights, linestyle="", label=kind, **look)


def _progress(canvas: Canvas, methods: list[Tuned]) -> Chart:
    one_search = len({tuned.folder for tuned in methods}) == 1
    figure, grid = _grid(canvas, len(methods), 36, 22, most=3, sharey=one_search)
    for axes, tuned in zip(grid, methods, strict=True):
        scores = tuned.first_scores
        best = np.maximum.accumulate(list(scores.values()))
        axes.step(list(scores), best, where="post", color=GREY, linewidth=1, label="best so far")
        _dots(axes, tuned, {trial.number: trial.number for trial in tuned.method.trials})
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(
            title=wrap(canvas.names(tuned.name), 30), xlabel="Trial", ylabel=_score_label(tuned)
        )
    _legend(figure)
    caption = (
        f"Each trial's score on the {plural(_first(methods[0]), 'seed')} that all of them ran on. "
        "The winner is chosen on more seeds, so it needn't be the highest here."
    )
    return Chart("search_progress", "The search's progress", caption, figure)


def _importance(canvas: Canvas, methods: list[Tuned]) -> Chart:
    height = 5 + 1.7 * max(len(tuned.method.importance) for tuned in methods)
    figure, grid = _grid(canvas, len(methods), 36, height, most=3, sharex=True)
    for axes, tuned in zip(grid, methods, strict=True):
        shares = dict(sorted(tuned.method.importance.items(), key=lambda item: item[1]))
        axes.barh(range(len(shares)), list(shares.values()), 0.65, color=COLOURS[1])
        axes.set_yticks(range(len(shares)), [_label(canvas, key, 16) for key in shares])
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(False, axis="y")
        axes.set(title=wrap(canvas.names(tuned.name), 20), xlabel="Importance")
    caption = (
        "How far each setting sets the best quarter of the trials apart from all that were tried "
        "(PED-ANOVA). It holds only within these ranges, and a few dozen trials make it rough."
    )
    return Chart("search_importance", "Which settings mattered", caption, figure)


def _label(canvas: Canvas, key: str, ems: float) -> str:
    return wrap(canvas.names(printable(key)), ems)


def _slices(canvas: Canvas, tuned: Tuned, name: str) -> Chart:
    method = tuned.method
    keys = sorted(method.space, key=lambda key: -method.importance.get(key, 0))
    figure, grid = _grid(canvas, len(keys), 21, 16, most=4, sharey=True)
    for axes, key in zip(grid, keys, strict=True):
        values = method.space[key]
        tried = {trial.number: tuned.values_of(trial).get(key) for trial in method.trials}
        places = {n: values.place_of(value) for n, value in tried.items() if value is not None}
        nudge = 0.25 / len(values.values) if values.kind == "choice" else 0
        shifts = {n: nudge * math.sin(n) * (n != tuned.winner.number) for n in places}
        _dots(axes, tuned, {n: p + shifts[n] for n, p in places.items() if p is not None})
        ticks = _ticks(values)
        labels = [wrap(printable(text), 6) for text in ticks.values()]
        is_crowded = len(labels) * max(len(label.partition("\n")[0]) for label in labels) > 24
        axes.set_xticks(list(ticks), labels, rotation=35 * is_crowded)
        axes.set(xlim=(-0.06, 1.06), xlabel=_label(canvas, key, 18))
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(_score_label(tuned))
    _legend(figure)
    title = f"{canvas.names(tuned.name)}'s score against each setting"
    caption = (
        "The other settings differ from dot to dot too. Each axis spans its whole range, and dots "
        "on the same value of a list are spread a little."
    )
    return Chart(name, title, caption, figure)


def _ticks(values: Range) -> dict[float, str]:
    marks = values.values[:: math.ceil(len(values.values) / _MOST_TICKS)]
    if values.kind != "choice":
        low, high = values.values
        marks = list(MaxNLocator(4, integer=values.whole).tick_values(low, high))
        if values.kind == "log":
            marks = [10.0**power for power in range(-20, 20)]
        marks = [mark for mark in marks if low <= mark <= high]
        marks = marks[:: math.ceil(len(marks) / 4)] if marks[1:] else [low, high]
    return {values.place_of(mark) or 0.0: written(mark) + "%" * values.percent for mark in marks}
