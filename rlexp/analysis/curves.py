"""One run's two figures. Every run ends by drawing them, so they are kept cheap."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator

from rlexp.analysis.style import (
    COLOURS,
    GREY,
    count_formatter,
    house_style,
    save_png,
    value_formatter,
)
from rlexp.analysis.traces import (
    Trace,
    bin_extremes,
    bin_means,
    moving_average,
    read_columns,
    trace,
)
from rlexp.runs.folder import RunFolder

DPI, COLUMNS_OF_PIXELS = 100, 600
RAW, SMOOTH, GUIDE = "#B3D4E8", COLOURS[1], COLOURS[2]


class ShownFigure(Figure):
    """One that a notebook shows, and that needs no pyplot and no display."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style():  # ticks are styled as they are drawn
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=DPI)
        return picture.getvalue()


def draw_run(folder: Path) -> None:
    """Writes returns.png and, if the run has a Q trace, q_values.png."""
    with house_style():
        for name, draw in _panels(folder).items():
            draw(figure := Figure(figsize=(7.2, 4)))
            save_png(figure, folder / f"{name}.png", DPI)


def plot_run(folder: Path) -> Figure:
    """The same curves side by side, as far as the run has come."""
    with house_style():
        panels = _panels(folder)
        figure = ShownFigure(figsize=(6 * len(panels), 3.6))
        parts = figure.subfigures(1, len(panels), squeeze=False)[0]
        for draw, part in zip(panels.values(), parts, strict=True):
            draw(part)
    return figure


def _panels(folder: Path) -> dict[str, Callable[[FigureBase], None]]:
    run = RunFolder(folder)
    config = run.config()
    env = config["env"]
    title = f"{config.get('label') or config['algo']['name']} on {env['id']}, seed {config['seed']}"
    returns = trace(read_columns(folder / "episodes.csv"), "return", against="episode")
    panels: dict[str, Any] = {"returns": partial(draw_returns, title, returns, env["smoothing"])}
    if q_values := read_columns(folder / "q_values.csv"):
        raw, smoothed = trace(q_values, "max_q"), trace(q_values, "max_q_smoothed")
        guides = bool(run.info().get("rewards_never_positive"))
        panels["q_values"] = partial(draw_q, title, raw, smoothed, guides)
    return panels


def draw_returns(title: str, returns: Trace, window: int, figure: FigureBase) -> None:
    axes = _axes(figure, title, "Episode", "Return")
    average = Trace(returns.steps, moving_average(returns.values, window))
    _draw(axes, returns, "each episode", average, f"moving average of {window}")
    if not len(returns.steps):
        axes.text(0.5, 0.5, "No episode has ended", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])


def draw_q(title: str, raw: Trace, smoothed: Trace, guides: bool, figure: FigureBase) -> None:
    axes = _axes(figure, title, "Step", "Max Q of the visited state")
    if guides:
        axes.axhline(0, color=GUIDE, linestyle="--", linewidth=1, label="0: no true Q is higher")
        axes.axhline(10, color=GREY, linestyle=":", linewidth=1, label="10")
    _draw(axes, raw, "each step", smoothed, "smoothed")


def _axes(figure: FigureBase, title: str, x_label: str, y_label: str) -> Axes:
    axes = figure.add_axes((0.11, 0.12, 0.86, 0.73))
    figure.text(0.11, 0.935, title, size=11)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_label_coords(0.5, -0.09)  # or Matplotlib measures every tick to place them
    axes.yaxis.set_label_coords(-0.09, 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    axes.xaxis.set_major_formatter(count_formatter())
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5]))
    axes.yaxis.set_major_formatter(value_formatter())
    return axes


def _draw(axes: Axes, raw: Trace, raw_name: str, smooth: Trace, smooth_name: str) -> None:
    if len(raw.steps) > COLUMNS_OF_PIXELS:
        axes.fill_between(*bin_extremes(raw, COLUMNS_OF_PIXELS), color=RAW, lw=0.5, label=raw_name)
    else:
        axes.plot(*raw, color=RAW, linewidth=1, label=raw_name)
    marker = "o" if len(smooth.steps) == 1 else ""
    axes.plot(*bin_means(smooth, COLUMNS_OF_PIXELS), color=SMOOTH, marker=marker, label=smooth_name)
    axes.legend(loc=(0, 1.01), ncols=4, borderpad=0)
