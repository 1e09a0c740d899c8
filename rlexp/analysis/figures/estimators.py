"""Why a max overestimates: equally good actions, estimated with errors uniform on [-1, 1]."""

import numpy as np

from rlexp.analysis.figures.layout import Canvas, Chart, Panel, panel_grid
from rlexp.analysis.statistics import Estimate, mean_interval

ACTION_COUNTS = (2, 3, 5, 8, 11, 15, 20, 25, 32)
TRIALS = 10_000


def simulate_bias(actions: int) -> tuple[Estimate, Estimate]:
    """The error of the best action's value: by the estimator that chose it, and by another."""
    first, second = np.random.default_rng(actions).uniform(-1, 1, (2, TRIALS, actions))
    trials, best = np.arange(TRIALS), first.argmax(axis=1)
    return mean_interval(first[trials, best]), mean_interval(second[trials, best])


def estimator_chart(canvas: Canvas) -> Chart:
    single, double = np.array([simulate_bias(m) for m in ACTION_COUNTS]).transpose(1, 2, 0)
    lines = {"single estimator": single, "double estimator": double}
    panel = Panel("Simulated", "", lines, "Number of actions, m", "Bias of the best action's value")
    figure, [(axes, _, looks)] = panel_grid(canvas, [panel], list(lines))
    m = np.linspace(ACTION_COUNTS[0], ACTION_COUNTS[-1], 200)
    axes.plot(m, (m - 1) / (m + 1), color=looks[0].colour, linewidth=0.8)
    axes.plot(m, 0 * m, color=looks[1].colour, linewidth=0.8)
    axes.text(32, 0.78, "theory: (m-1)/(m+1)", ha="right", color=looks[0].colour)
    axes.text(32, 0.06, "theory: 0", ha="right", color=looks[1].colour)
    for (mean, low, high), look in zip(lines.values(), looks, strict=True):
        axes.vlines(ACTION_COUNTS, low, high, color=look.colour)
        axes.plot(ACTION_COUNTS, mean, look.marker, color=look.colour)
    caption = (
        "m equally good actions, each estimated with an error uniform on [-1, 1]. Dots are means "
        f"of {TRIALS:,} simulated trials, with 95% intervals; lines are theory."
    )
    return Chart("estimators", "The bias of a max, in theory", caption, figure)
