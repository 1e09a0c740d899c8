"""Testing again as seeds come in, without raising the error rate.

This is the group-sequential design of Wang and Tsiatis (1987). Each look has its own threshold,
and together they are so strict that pure noise crosses any of them only 5% of the time.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from rlexp.analysis.statistics import FEWEST_SEEDS

SHAPE = 0.4  # their Δ: 0.5 treats all looks alike, and lower values favour the late ones
_ROUND_NUMBERS = (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)  # each about a quarter above the last
_THRESHOLDS = np.linspace(0, 7, 57)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)


def round_counts() -> Iterator[int]:
    """5, 6, 8, 10, 12, 15, 20 and so on, without end."""
    counts = (number * 10**power // 10 for power in itertools.count() for number in _ROUND_NUMBERS)
    return (count for count in counts if count >= FEWEST_SEEDS)


def planned_looks(max_seeds: int) -> list[int]:
    return [*itertools.takewhile(lambda count: count < max_seeds, round_counts()), max_seeds]


class Look(NamedTuple):
    """The look at `seeds` seeds, among all that were planned or have been had."""

    seeds: int
    among: tuple[int, ...]

    def corrected(self, p: float) -> float:
        """The lowest error rate of the whole design at which this look's `p` is a finding."""
        if len(self.among) == 1:
            return p
        threshold = -ndtri(p / 2) / _strictness(self.seeds, self.among)
        return max(p, math.exp(np.interp(threshold, _THRESHOLDS, _log_chances(self.among))))

    def level(self, alpha: float) -> float:
        """What p must be below at this look, for the whole design to have the error rate alpha."""
        if len(self.among) == 1:
            return alpha
        threshold = np.interp(-math.log(alpha), -_log_chances(self.among), _THRESHOLDS)
        return 2 * float(ndtr(-threshold * _strictness(self.seeds, self.among)))


def _strictness(seeds: int, looks: tuple[int, ...]) -> float:
    return (seeds / looks[-1]) ** (SHAPE - 0.5)


@cache
def _log_chances(looks: tuple[int, ...]) -> np.ndarray:
    bounds = np.array([_strictness(seeds, looks) for seeds in looks])
    return np.log([crossing_chance(looks, threshold * bounds) for threshold in _THRESHOLDS])


def crossing_chance(looks: tuple[int, ...], bounds: np.ndarray) -> float:
    """The chance that the z score of pure noise lies beyond ±bound at any of the looks.

    The sum of the noise is a random walk. From look to look, this follows the density of the
    walks that have not crossed yet (Armitage, McPherson and Rowe, 1969).
    """
    sums, mass, crossed = np.zeros(1), np.ones(1), 0.0
    for seeds, added, bound in zip(looks, np.diff(looks, prepend=0), bounds, strict=True):
        edge, spread = bound * math.sqrt(seeds), math.sqrt(added)
        crossed += mass @ (ndtr((sums - edge) / spread) + ndtr((-sums - edge) / spread))
        steps = (edge * _NODES[:, None] - sums) / spread
        density = np.exp(-(steps**2) / 2) @ mass / (spread * math.sqrt(2 * math.pi))
        sums, mass = edge * _NODES, edge * _WEIGHTS * density
    return min(float(crossed), 1.0)
