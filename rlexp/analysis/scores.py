"""One number for each seed and measure, such that groups can be compared fairly."""

from collections.abc import Sequence
from statistics import fmean

from rlexp.analysis.groups import EnvStudy, Group, comparable, split
from rlexp.analysis.metrics import RETURNS
from rlexp.analysis.reading import RunResults


def score(study: EnvStudy) -> None:
    """Fills in each group's `span` and `scores`."""
    for rivals in _linked(study):
        areas = [run.area for group in rivals for run in group.finished if run.area]
        span = int(min((area.steps[-1] for area in areas), default=0))
        for group in rivals:
            group.span, group.scores = span, {}
            for run in group.finished:
                for metric, value in _results(run, span).items():
                    if comparable([group], metric):
                        group.scores.setdefault(metric, {})[run.seed] = value
        if any(group.diverged for group in rivals):
            _count_divergence(rivals, span)


def _linked(study: EnvStudy) -> list[list[Group]]:
    """All groups of the env, unless the budget was swept: then those of each budget."""
    if not study.crossed:
        return [study.groups]
    budgets = split(study.groups, lambda g: (g.setting.get("steps"), g.setting.get("episodes")))
    stay_apart = all(any({*pair} <= {*part} for part in budgets.values()) for pair in study.pairs)
    return list(budgets.values()) if stay_apart else [study.groups]


def _results(run: RunResults, span: int) -> dict[str, float]:
    auc = run.auc(span)
    return run.final if auc is None else run.final | {"auc": auc}


def _count_divergence(rivals: Sequence[Group], span: int) -> None:
    """A seed that diverged has no policy to show. Leaving it out would be a reward.

    It gets the return of an untrained policy or, if that is lower, of the worst run.
    """
    curves = [run.curves.get("train_return") for group in rivals for run in group.runs]
    starts = [curve.values[0] for curve in curves if curve]
    untrained = [fmean(starts)] if starts else []
    so_far = [_results(run, span) for group in rivals for run in group.diverged]
    for metric in RETURNS:
        if seen := [value for group in rivals for value in group.values(metric)]:
            worst = min([*untrained, *seen, *(run[metric] for run in so_far if metric in run)])
            for group in rivals:
                failed = {run.seed: worst for run in group.diverged}
                group.scores[metric] = group.by_seed(metric) | failed
