"""The report's one family of tests. What ran decides its members; the results never do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlexp.analysis.groups import EnvStudy, Pair, comparable, describe, spans_a_decade, split
from rlexp.analysis.statistics import (
    ALPHA,
    FEWEST_SEEDS,
    Estimate,
    contrast,
    holm,
    probability_of_improvement,
    welch,
)

TESTED = ("return", "bias")


@dataclass
class Trend:
    """A swept number, and the fitted difference from the baseline at its lowest value."""

    key: str
    lowest: float
    highest: float
    first_difference: float


@dataclass
class Comparison:
    """A method against the baseline, at one setting or, with a `trend`, along a swept number.

    For a trend, the two values are each side's fitted change from the lowest number to the highest.
    """

    env: str
    metric: str
    method: str
    baseline: str
    setting: str
    method_value: float
    baseline_value: float
    method_seeds: int
    baseline_seeds: int
    unfinished: int
    difference: Estimate
    p: float = math.nan
    p_holm: float = math.nan
    improvement: float = math.nan
    trend: Trend | None = None

    @property
    def seeds(self) -> int:
        return min(self.method_seeds, self.baseline_seeds)

    @property
    def is_tested(self) -> bool:
        return self.seeds >= FEWEST_SEEDS

    @property
    def is_conclusive(self) -> bool:
        return self.p_holm < ALPHA

    @property
    def verdict(self) -> str:
        if not self.is_tested:
            return "no verdict"
        if not self.is_conclusive:
            return "inconclusive"
        change = self.difference.value
        if self.trend is None:
            return "higher" if change > 0 else "lower"
        first = self.trend.first_difference
        if first * (first + change) < 0:  # it crosses zero, so its size says little
            return "rises" if change > 0 else "falls"
        return "grows" if abs(first + change) > abs(first) else "shrinks"


def compare(studies: list[EnvStudy]) -> list[Comparison]:
    comparisons = []
    for study in studies:
        for metric in map(study.metric, TESTED):
            measured = [pair for pair in study.pairs if all(g.values(metric) for g in pair)]
            pairs = [pair for pair in measured if comparable(pair, metric)]
            comparisons += [_difference(study, pair, metric) for pair in pairs]
            comparisons += _interactions(study, pairs, metric) if study.crossed else []
    family = [comparison for comparison in comparisons if comparison.is_tested]
    for comparison, adjusted in zip(family, holm([c.p for c in family]), strict=True):
        comparison.p_holm = adjusted
    return comparisons


def _difference(study: EnvStudy, pair: Pair, metric: str) -> Comparison:
    result = _weighted_difference(study, [pair], [1.0], metric)
    result.setting = describe(study.shared_setting(pair))
    scores = [np.array(group.values(metric)) for group in pair]
    if metric == "bias":  # the better bias is the one nearer zero
        scores = [-abs(bias) for bias in scores]
    result.improvement = probability_of_improvement(*scores)
    return result


def _interactions(study: EnvStudy, pairs: list[Pair], metric: str) -> Iterator[Comparison]:
    for key in study.swept_numbers:
        along_key = [pair for pair in pairs if key in pair.setting]
        for line in split(along_key, lambda pair: pair.group.method).values():
            if interaction := _interaction(study, line, key, metric):
                yield interaction


def _interaction(study: EnvStudy, pairs: list[Pair], key: str, metric: str) -> Comparison | None:
    """The least-squares slope of the difference, with all other settings held equal."""
    strata = split(pairs, lambda p: frozenset((k, v) for k, v in p.setting.items() if k != key))
    lines = [line for line in strata.values() if len({pair.setting[key] for pair in line}) > 1]
    lines = [line for line in lines if comparable((pair.group for pair in line), metric)]
    if not lines:
        return None
    pairs = [pair for line in lines for pair in line]
    swept = np.array([pair.setting[key] for pair in pairs])
    position = np.log(swept) if spans_a_decade(swept.tolist()) else swept
    position = (position - position.min()) / np.ptp(position)
    by_line = np.split(position, np.cumsum([len(line) for line in lines])[:-1])
    centred = np.concatenate([part - part.mean() for part in by_line])
    result = _weighted_difference(study, pairs, (centred / (centred @ centred)).tolist(), metric)

    gaps = [np.mean(p.group.values(metric)) - np.mean(p.baseline.values(metric)) for p in pairs]
    first = float(np.mean(gaps) - result.difference.value * position.mean())
    result.trend = Trend(key, swept.min().item(), swept.max().item(), first)
    result.setting = f"{key} from {swept.min()} to {swept.max()}"
    return result


def _weighted_difference(
    study: EnvStudy, pairs: list[Pair], weights: list[float], metric: str
) -> Comparison:
    ours = contrast([pair.group.by_seed(metric) for pair in pairs], weights)
    theirs = contrast([pair.baseline.by_seed(metric) for pair in pairs], weights)
    result = Comparison(
        env=study.name,
        metric=metric,
        method=study.contender(pairs[0].group),
        baseline=study.contender(pairs[0].baseline),
        setting="",
        method_value=ours.value,
        baseline_value=theirs.value,
        method_seeds=ours.seeds,
        baseline_seeds=theirs.seeds,
        unfinished=sum(group.unfinished for group in {g for pair in pairs for g in pair}),
        difference=Estimate(ours.value - theirs.value),
    )
    if result.is_tested:
        result.difference, result.p = welch(ours, theirs)
    return result
