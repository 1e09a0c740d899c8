"""Results over several envs at once, as in Agarwal and others (2021), the paper behind rliable."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rlexp.analysis.groups import EnvStudy, Group, split
from rlexp.analysis.statistics import ALPHA, Estimate, wins

RESAMPLES = 2000
FEWEST_SEEDS = 3  # on each env, for an interval
THRESHOLDS = np.linspace(0, 1, 101)


class Scores:
    """One method's scores on each env, with a bootstrap that draws each env's seeds apart."""

    def __init__(self, by_env: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        self.by_env = [np.sort(scores) for scores in by_env]
        self.values = np.concatenate(self.by_env)
        self.has_interval = min(map(len, by_env)) >= FEWEST_SEEDS
        # Each seed's share of its env: first in the data as they are, then in each resample.
        self.shares = []
        for count in map(len, by_env):
            even = np.full(count, 1 / count)
            self.shares.append(np.vstack([even, rng.multinomial(count, even, RESAMPLES) / count]))

    def _weights(self) -> np.ndarray:
        """Every env counts the same, however many seeds it has."""
        return np.hstack(self.shares) / len(self.by_env)

    def iqm(self) -> Estimate:
        order, cut = np.argsort(self.values), len(self.values) // 4 / len(self.values)
        reached = np.clip(self._weights()[:, order].cumsum(axis=1), cut, 1 - cut)
        kept = np.diff(reached, prepend=cut)
        return Estimate(*_interval(kept @ self.values[order] / (1 - 2 * cut), self.has_interval))

    def profile(self) -> np.ndarray:
        """The share of runs above each threshold, then its lower and its upper bound."""
        return _interval(self._weights() @ (self.values[:, None] > THRESHOLDS), self.has_interval)

    def improvement_on(self, other: "Scores") -> Estimate:
        envs = zip(self.by_env, other.by_env, self.shares, other.shares, strict=True)
        chances = [(ours @ wins(a, b) * theirs).sum(axis=1) for a, b, ours, theirs in envs]
        has_interval = self.has_interval and other.has_interval
        return Estimate(*_interval(np.mean(chances, axis=0), has_interval))


def _interval(results: np.ndarray, has_interval: bool) -> np.ndarray:
    bounds = np.quantile(results[1:], [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    return np.array([results[0], *(bounds if has_interval else bounds * math.nan)])


@dataclass
class AcrossEnvs:
    metric: str
    ranges: dict[str, tuple[float, float]]  # on each env, the scores that count as 0 and as 1
    iqm: dict[str, Estimate]
    profiles: dict[str, np.ndarray]
    improvement: dict[tuple[str, str], Estimate]  # by method and baseline
    left_out: list[str]  # the methods that didn't run on all of these envs


def across_envs(studies: list[EnvStudy], metrics: Sequence[str]) -> Iterator[AcrossEnvs]:
    for name in metrics:
        if name in ("return", "auc") and (result := _across(studies, name)):
            yield result


def _across(studies: list[EnvStudy], name: str) -> AcrossEnvs | None:
    metric = {study.name: study.metric(name) for study in studies}
    measured = [g for study in studies for g in study.groups if g.values(metric[g.env])]
    methods = {m: {g.env: g for g in gs} for m, gs in split(measured, lambda g: g.name).items()}
    envs = _common_envs(methods)
    if not envs:
        return None
    raw = {
        method: [np.array(groups[env].values(metric[env])) for env in envs]
        for method, groups in methods.items()
        if groups.keys() >= set(envs)
    }
    pooled = map(np.concatenate, zip(*raw.values(), strict=True))
    ranges = [(float(scores.min()), float(scores.max())) for scores in pooled]
    rng = np.random.default_rng(0)
    scores = {m: Scores(list(map(_normalised, raw[m], ranges)), rng) for m in raw}
    pairs = dict.fromkeys((p.group.name, p.baseline.name) for s in studies for p in s.pairs)
    return AcrossEnvs(
        metric=metric[envs[0]],
        ranges=dict(zip(envs, ranges, strict=True)),
        iqm={method: own.iqm() for method, own in scores.items()},
        profiles={method: own.profile() for method, own in scores.items()},
        improvement={
            (method, baseline): scores[method].improvement_on(scores[baseline])
            for method, baseline in pairs
            if method in scores and baseline in scores
        },
        left_out=[method for method in methods if method not in scores],
    )


def _common_envs(methods: dict[str, dict[str, Group]]) -> list[str]:
    """The envs of one method, chosen so that the full grid of methods and envs is largest."""

    def cells(envs: tuple[str, ...]) -> int:
        count = sum(groups.keys() >= set(envs) for groups in methods.values())
        return count * len(envs) if min(count, len(envs)) > 1 else 0

    best = max(dict.fromkeys(map(tuple, methods.values())), key=cells, default=())
    return list(best) if cells(best) else []


def _normalised(scores: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    lowest, highest = ends
    return (scores - lowest) / (highest - lowest) if highest > lowest else np.ones_like(scores)
