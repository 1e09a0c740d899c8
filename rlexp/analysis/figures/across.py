"""The figures that pool several envs."""

from collections.abc import Iterator

from rlexp.analysis import metrics
from rlexp.analysis.across_envs import THRESHOLDS, AcrossEnvs
from rlexp.analysis.figures.forests import Forest, Point, draw_forests
from rlexp.analysis.figures.layout import Canvas, Chart, Panel, panel_grid

_INTERVALS = "with 95% stratified bootstrap intervals"


def across_charts(canvas: Canvas, results: list[AcrossEnvs]) -> Iterator[Chart]:
    if not results:
        return
    labelled = {metrics.label(across.metric): across for across in results}

    iqms = {
        f"IQM of normalised {label}": {method: Point(iqm) for method, iqm in across.iqm.items()}
        for label, across in labelled.items()
    }
    caption = f"The mean of the middle half of all runs on all envs, {_INTERVALS}."
    figure = draw_forests(canvas, [Forest("", iqms)])
    yield Chart("across_iqm", "Normalised interquartile means", caption, figure)

    panels = [
        Panel("", "", across.profiles, f"Normalised {label}", "Share of runs above it")
        for label, across in labelled.items()
    ]
    methods = list(dict.fromkeys(method for across in results for method in across.iqm))
    figure, placed = panel_grid(canvas, panels, methods)
    for axes, panel, looks in placed:
        for (share, low, high), look in zip(panel.lines.values(), looks, strict=True):
            axes.fill_between(THRESHOLDS, low, high, color=look.colour, alpha=0.12, linewidth=0)
            axes.plot(THRESHOLDS, share, color=look.colour, marker=look.marker, markevery=(10, 20))
    caption = f"A line that lies above another is better at every score. Drawn {_INTERVALS}."
    yield Chart("across_profile", "Performance profiles", caption, figure)

    chances = {
        f"P(better {label})": {
            f"{canvas.names(method)} against {canvas.names(baseline)}": Point(chance)
            for (method, baseline), chance in across.improvement.items()
        }
        for label, across in labelled.items()
        if across.improvement
    }
    if chances:
        caption = f"That a run beats one of the baseline on a random env, {_INTERVALS}."
        figure = draw_forests(canvas, [Forest("", chances)], mark=0.5)
        for axes in figure.axes:
            axes.set_xlim(-0.03, 1.03)
        yield Chart("across_improvement", "Probability of improvement", caption, figure)
