"""Estimates, intervals and tests. benchmarks/calibration.py measures how well they hold."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtr, stdtrit  # scipy.stats would add a second to each report

ALPHA = 0.05
FEWEST_SEEDS = 5
RESAMPLES = 4000
ROUNDING = 1e-10  # a relative difference this small is an artefact of floating point


class Estimate(NamedTuple):
    """A value with its 95% interval. The bounds are NaN where the data give none."""

    value: float
    low: float = math.nan
    high: float = math.nan


class Contrast(NamedTuple):
    """A weighted sum of means, the variance of that sum, and the seeds behind its poorest mean."""

    value: float
    variance: float
    seeds: int


def t_quantile(freedom: float, alpha: float = ALPHA) -> float:
    return float(stdtrit(freedom, 1 - alpha / 2))


def t_margin(samples: np.ndarray) -> np.ndarray:
    """Half the width of the t interval for the mean over the first axis."""
    count = len(samples)
    return t_quantile(count - 1) * samples.std(axis=0, ddof=1) / math.sqrt(count)


def mean_interval(values: ArrayLike) -> Estimate:
    """The mean with its 95% t interval. A single value has no interval."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return Estimate(float(sample[0]) if len(sample) else math.nan)
    mean, margin = float(sample.mean()), float(t_margin(sample))
    return Estimate(mean, mean - margin, mean + margin)


def iqm(samples: np.ndarray) -> np.ndarray:
    """The mean over the last axis without its lowest and highest quarter, rounded down."""
    count = samples.shape[-1]
    return np.sort(samples)[..., count // 4 : count - count // 4].mean(axis=-1)


def iqm_interval(values: ArrayLike) -> Estimate:
    """The interquartile mean with an expanded percentile bootstrap interval.

    The plain percentile interval acts like a z interval with n in place of n - 1, and so is too
    narrow for few seeds. Reading further out in the tails makes up for both.
    """
    sample = np.sort(np.asarray(values, dtype=float))  # the order of the runs must not matter
    count = len(sample)
    if count < FEWEST_SEEDS:  # even the whole range of four values misses their median too often
        return Estimate(float(iqm(sample)))
    resampled = iqm(np.random.default_rng(0).choice(sample, (RESAMPLES, count)))
    tail = ndtr(-t_quantile(count - 1) * math.sqrt(count / (count - 1)))
    low, high = np.quantile(resampled, [tail, 1 - tail])
    return Estimate(float(iqm(sample)), float(low), float(high))


def contrast(groups: Sequence[Mapping[int, float]], weights: Sequence[float]) -> Contrast:
    """The weighted sum of the means of `groups`, each of which maps seeds to values.

    Runs that share a seed are not independent, so their errors are added up before squaring. With
    the same seeds in every group, this equals taking the weighted sum seed by seed.
    """
    total = 0.0
    errors: dict[int, float] = defaultdict(float)
    for group, weight in zip(groups, weights, strict=True):
        count = len(group)
        mean = sum(group.values()) / count
        total += weight * mean
        scale = weight / math.sqrt(count * max(count - 1, 1))
        for seed, value in group.items():
            errors[seed] += scale * (value - mean)
    noise = ROUNDING * max(max(map(abs, group.values())) for group in groups)
    variance = sum(error * error for error in errors.values() if abs(error) > noise)
    return Contrast(total if abs(total) > noise else 0.0, variance, min(map(len, groups)))


def pooled_deviation(groups: Sequence[Mapping[int, float]]) -> float:
    """The standard deviation between the seeds of a group, averaged over the groups."""
    means = [contrast([group], [1]) for group in groups]
    return math.sqrt(sum(mean.variance * mean.seeds for mean in means) / len(means))


class Welch:
    """One contrast less another, with Welch's interval and tests. SciPy's takes plain samples."""

    def __init__(self, first: Contrast, second: Contrast) -> None:
        same = math.isclose(first.value, second.value, rel_tol=ROUNDING)
        self.value = 0.0 if same else first.value - second.value
        variance = first.variance + second.variance
        self.error = math.sqrt(variance)
        self.seeds = first.seeds, second.seeds
        shares = [
            (c.variance / variance) ** 2 / (c.seeds - 1) for c in (first, second) if c.variance
        ]
        self.freedom = 1 / sum(shares) if shares else math.nan

    def interval(self, alpha: float = ALPHA) -> Estimate:
        margin = t_quantile(self.freedom, alpha) * self.error
        return Estimate(self.value, self.value - margin, self.value + margin)

    def p_differs(self) -> float:
        return self._p_beyond(abs(self.value))

    def p_within(self, margin: float) -> float:
        """Below 5% just when the 95% interval lies between -margin and margin."""
        return self._p_beyond(margin - abs(self.value))

    def _p_beyond(self, distance: float) -> float:
        if distance <= 0:
            return 1.0
        if not self.error:  # t is infinite. This is the chance that shuffled seeds split so cleanly
            return 2 / math.comb(sum(self.seeds), self.seeds[0])
        return 2 * float(stdtr(self.freedom, -distance / self.error))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding below ALPHA is at most ALPHA."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def wins(scores: ArrayLike, baseline: ArrayLike) -> np.ndarray:
    """For each score and each of the baseline's: 1 for a win, 0 for a loss and half for a tie."""
    return (np.sign(np.subtract.outer(scores, baseline)) + 1) / 2
