"""The report's one family of tests. What ran decides its members; the results never do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlexp.analysis.groups import EnvStudy, Group, Pair, comparable, describe, spans_a_decade, split
from rlexp.analysis.metrics import merit
from rlexp.analysis.sequential import Look
from rlexp.analysis.settings import DEFAULT_MARGIN, Margin, ReportSettings
from rlexp.analysis.statistics import (
    ALPHA,
    FEWEST_SEEDS,
    Estimate,
    Welch,
    contrast,
    holm,
    pooled_deviation,
    wins,
)

SEEDS_FOR_EQUIVALENCE = 15  # with these, a failure of one seed in five shows 96% of the time


@dataclass
class Trend:
    """A swept number, and the fitted difference from the baseline at its lowest value."""

    key: str
    lowest: float
    highest: float
    first_difference: float


class Comparison:
    """A method against the baseline, at one setting or, with a `trend`, along a swept number.

    For a trend, the two values are each side's fitted change from the lowest number to the highest.
    """

    def __init__(
        self, study: EnvStudy, pairs: list[Pair], weights: list[float], metric: str, rule: Margin
    ) -> None:
        self.env, self.metric, self.rule = study.name, metric, rule
        self.method, self.baseline = map(study.contender, pairs[0])
        self.setting = describe(study.shared_setting(pairs[0]))
        self.groups = list(dict.fromkeys(group for pair in pairs for group in pair))
        self.trend: Trend | None = None
        self.look, used = _look(self.groups)
        self.ours = [pair.group.by_seed(metric, used) for pair in pairs]
        self.theirs = [pair.baseline.by_seed(metric, used) for pair in pairs]
        ours, theirs = contrast(self.ours, weights), contrast(self.theirs, weights)
        self.method_value, self.baseline_value = ours.value, theirs.value
        self.method_seeds, self.baseline_seeds = ours.seeds, theirs.seeds
        self.welch = Welch(ours, theirs)
        self.p = self.welch.p_differs() if self.is_tested else math.nan
        self.p_holm = self.p_equivalent = math.nan  # corrected for the looks and the other tests

    @property
    def seeds(self) -> int:
        return min(self.method_seeds, self.baseline_seeds)

    @property
    def is_tested(self) -> bool:
        return self.seeds >= FEWEST_SEEDS

    @property
    def unfinished(self) -> int:
        return sum(group.unfinished for group in self.groups)

    @property
    def diverged(self) -> int:
        return sum(len(group.diverged) for group in self.groups)

    @cached_property
    def difference(self) -> Estimate:
        """Its interval holds at every look, so stopping at a lucky one doesn't spoil it."""
        if not self.is_tested:
            return Estimate(self.welch.value)
        return self.welch.interval(self.look.level(ALPHA))

    @cached_property
    def margin(self) -> float:
        size, unit = self.rule
        if unit == "sd":
            return size * pooled_deviation([*self.ours, *self.theirs])
        if unit == "%":
            return size / 100 * abs(float(np.mean([_mean(scores) for scores in self.theirs])))
        return size

    @property
    def chance_of_a_tie(self) -> float | None:
        """Where every seed gave one and the same result, and so the margin is nothing.

        A method that is worse by `size` deviations falls short on at least `rare` of its seeds.
        This is the chance that a given seed hides that.
        """
        if self.rule.unit != "sd" or self.margin or self.welch.value:
            return None
        rare = self.rule.size**2 / (2 + self.rule.size**2)
        return 1 - rare

    def p_within_margin(self) -> float:
        """A few seeds that agree may only have missed a failure, so seed=auto goes on."""
        if self.diverged or self.look.seeds < min(SEEDS_FOR_EQUIVALENCE, self.look.among[-1]):
            return 1.0
        tie = self.chance_of_a_tie
        return self.welch.p_within(self.margin) if tie is None else tie**self.seeds

    @cached_property
    def improvement(self) -> float:
        """The chance that a run of the method beats a run of the baseline."""
        if self.trend or merit(self.metric, 0) is None:
            return math.nan
        sides = (*self.ours, *self.theirs)
        ours, theirs = (np.array([merit(self.metric, v) for v in s.values()]) for s in sides)
        return float(wins(ours, theirs).mean())

    @property
    def differs(self) -> bool:
        """A sure difference counts, unless it is surely inside a margin that the user chose."""
        too_small = self.p_equivalent < ALPHA and self.rule != Margin.parse(DEFAULT_MARGIN)
        return self.p_holm < ALPHA and not too_small

    @property
    def is_decided(self) -> bool:
        return self.p_holm < ALPHA or self.p_equivalent < ALPHA

    @property
    def verdict(self) -> str:
        if not self.is_tested:
            return "no verdict"
        if not self.differs:
            return "equivalent" if self.is_decided else "inconclusive"
        change = self.welch.value
        if self.trend is None:
            return "higher" if change > 0 else "lower"
        first = self.trend.first_difference
        if first * (first + change) < 0:  # it crosses zero, so its size says little
            return "rises" if change > 0 else "falls"
        return "grows" if abs(first + change) > abs(first) else "shrinks"


def compare(studies: list[EnvStudy], settings: ReportSettings) -> list[Comparison]:
    comparisons = []
    for study in studies:
        for metric, name in {study.metric(name): name for name in settings.metrics}.items():
            rule = settings.margin_for(name)
            pairs = [pair for pair in study.pairs if _can_compare(pair, metric)]
            comparisons += [Comparison(study, [pair], [1.0], metric, rule) for pair in pairs]
            comparisons += _interactions(study, pairs, metric, rule) if study.crossed else []
    family = [comparison for comparison in comparisons if comparison.is_tested]
    differing = holm([c.look.corrected(c.p) for c in family])
    equivalent = holm([c.look.corrected(c.p_within_margin()) for c in family])
    for comparison, *p_values in zip(family, differing, equivalent, strict=True):
        comparison.p_holm, comparison.p_equivalent = p_values
    return comparisons


def _can_compare(pair: Pair, metric: str) -> bool:
    fair = all(group.is_fair_on(metric) for group in pair)
    _, used = _look(list(pair))
    return fair and comparable(pair, metric) and all(g.by_seed(metric, used) for g in pair)


def _look(groups: list[Group]) -> tuple[Look, int | None]:
    """Which look this is, and how many seeds of each group it may use.

    With seed=auto, that is the last round which all the groups have completed.
    """
    seedings = {seeding for group in groups for seeding in group.seedings}
    looks = {count for seeding in seedings if seeding for count in seeding.looks}
    seeds, used = min(group.ended for group in groups), None
    if all(seeding and seeding.max_seeds for seeding in seedings) and seeds <= max(looks):
        used = max((count for count in looks if count <= seeds), default=None)
    seeds = used or max(seeds, 1)
    return Look(seeds, tuple(sorted({*looks, seeds}))), used


def _mean(scores: dict[int, float]) -> float:
    return sum(scores.values()) / len(scores)


def _interactions(
    study: EnvStudy, pairs: list[Pair], metric: str, rule: Margin
) -> Iterator[Comparison]:
    for key in study.swept_numbers:
        along_key = [pair for pair in pairs if key in pair.setting]
        for line in split(along_key, lambda pair: pair.group.method).values():
            if interaction := _interaction(study, line, key, metric, rule):
                yield interaction


def _interaction(
    study: EnvStudy, pairs: list[Pair], key: str, metric: str, rule: Margin
) -> Comparison | None:
    """The least-squares slope of the difference, with all other settings held equal."""
    strata = split(pairs, lambda p: frozenset((k, v) for k, v in p.setting.items() if k != key))
    lines = [line for line in strata.values() if len({pair.setting[key] for pair in line}) > 1]
    lines = [line for line in lines if comparable((pair.group for pair in line), metric)]
    pairs = [pair for line in lines for pair in line]
    groups = [group for pair in pairs for group in pair]
    used = _look(groups)[1] if groups else None
    if not groups or not all(group.by_seed(metric, used) for group in groups):
        return None
    swept = np.array([pair.setting[key] for pair in pairs])
    position = np.log(swept) if spans_a_decade(swept.tolist()) else swept
    position = (position - position.min()) / np.ptp(position)
    by_line = np.split(position, np.cumsum([len(line) for line in lines])[:-1])
    centred = np.concatenate([part - part.mean() for part in by_line])
    result = Comparison(study, pairs, (centred / (centred @ centred)).tolist(), metric, rule)

    gaps = np.subtract(list(map(_mean, result.ours)), list(map(_mean, result.theirs)))
    first = float(gaps.mean() - result.welch.value * position.mean())
    result.trend = Trend(key, swept.min().item(), swept.max().item(), first)
    result.setting = f"{key} from {swept.min()} to {swept.max()}"
    return result
