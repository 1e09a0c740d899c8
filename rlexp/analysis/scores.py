"""One number for each seed and measure, such that groups can be compared fairly."""

import math
from collections.abc import Sequence

from rlexp.analysis.groups import EnvStudy, Group, comparable
from rlexp.analysis.metrics import ERRORS, RETURNS
from rlexp.analysis.reading import RunResults


def score(study: EnvStudy) -> None:
    """Fills in each group's `span` and `scores`."""
    for rivals in _linked(study):
        span = min((run.steps for group in rivals for run in group.finished), default=0)
        for group in rivals:
            group.span, group.scores = span, {}
            for run in group.finished:
                for metric, value in _results(run, span).items():
                    if comparable([group], metric):
                        group.scores.setdefault(metric, {})[run.seed] = value
        if any(group.diverged for group in rivals):
            _count_divergence(rivals, span)


def _linked(study: EnvStudy) -> list[list[Group]]:
    """The groups, gathered so that no comparison reaches from one gathering into another."""
    gatherings = {group: [group] for group in study.groups}
    for group, baseline in study.pairs:
        if gatherings[group] is not gatherings[baseline]:
            gatherings[baseline] += gatherings[group]
            gatherings |= dict.fromkeys(gatherings[group], gatherings[baseline])
    return [rivals for group, rivals in gatherings.items() if group is rivals[0]]


def _results(run: RunResults, span: int) -> dict[str, float]:
    auc = run.auc(span)
    return run.final if auc is None else run.final | {"auc": auc}


def _count_divergence(rivals: Sequence[Group], span: int) -> None:
    """A seed that diverged gets the worst result of any run. Leaving it out would be a reward."""
    so_far = [_results(run, span) for group in rivals for run in group.diverged]
    for metric in RETURNS:
        seen = [value for group in rivals for value in group.values(metric)]
        worst = min([*seen, *(results[metric] for results in so_far if metric in results)] or [0])
        for group in rivals if seen else []:
            _fill(group, metric, worst)
    for metric in ERRORS:
        for group in rivals:
            if own := group.values(metric):
                alike = [other for other in rivals if comparable([group, other], metric)]
                worst = max(abs(value) for other in alike for value in other.values(metric))
                _fill(group, metric, math.copysign(worst, sum(own)))


def _fill(group: Group, metric: str, value: float) -> None:
    for run in group.diverged:
        group.scores.setdefault(metric, {})[run.seed] = value
