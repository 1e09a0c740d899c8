import math

import numpy as np
import pytest
from scipy import stats

from rlexp.analysis.figures.estimators import simulate_bias
from rlexp.analysis.statistics import (
    Welch,
    contrast,
    holm,
    iqm,
    iqm_interval,
    mean_interval,
    wins,
)


def mean_of(values):
    return contrast([dict(enumerate(values))], [1])


def welch(first, second):
    test = Welch(first, second)
    return test.interval(), test.p_differs()


def test_mean_interval_is_the_t_interval():
    assert mean_interval([1, 2, 3, 4, 5]) == pytest.approx((3, 1.03676, 4.96324), abs=1e-5)
    assert mean_interval([200, 200]) == (200, 200, 200)
    assert mean_interval([7]) == pytest.approx((7, math.nan, math.nan), nan_ok=True)


@pytest.mark.parametrize("count", [5, 7, 8, 21])
def test_iqm_trims_a_quarter_from_each_end(count):
    values = np.random.default_rng(count).exponential(size=count)
    assert iqm_interval(values).value == pytest.approx(stats.trim_mean(values, 0.25))
    assert iqm_interval(values) == iqm_interval(values[::-1])


def test_iqm_interval_covers_with_five_skewed_seeds():
    rng = np.random.default_rng(0)
    truth = iqm(rng.exponential(size=100_000))
    intervals = [iqm_interval(rng.exponential(size=5)) for _ in range(400)]
    assert np.mean([low <= truth <= high for _, low, high in intervals]) > 0.92


def test_iqm_interval_is_not_just_the_range():
    values = stats.norm.ppf(np.linspace(0.005, 0.995, 100))
    assert iqm_interval(values)[1:] == pytest.approx((-0.22, 0.22), abs=0.02)


def test_iqm_of_four_seeds_has_no_interval():
    assert iqm_interval([1, 2, 4, 90]) == pytest.approx((3, math.nan, math.nan), nan_ok=True)


def test_welch_equals_scipy_with_unequal_sizes_and_spreads():
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 3, 6), rng.normal(0, 1, 11)
    expected = stats.ttest_ind(first, second, equal_var=False)
    difference, p = welch(mean_of(first), mean_of(second))
    assert p == pytest.approx(expected.pvalue)
    assert difference[1:] == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize("value", [200.0, 0.1, 0.0])
def test_equal_constant_groups_do_not_differ(value):
    difference, p = welch(mean_of([value] * 7), mean_of([value] * 10))
    assert (difference.value, p) == (0, 1)
    assert math.isnan(difference.low)


def test_unequal_constant_groups_get_the_exact_permutation_p():
    difference, p = welch(mean_of([0.7] * 6), mean_of([0.1] * 6))
    assert (difference.value, p) == pytest.approx((0.6, 2 / 924))


def test_one_constant_group_leaves_a_one_sample_test():
    spread = [200, 200, 150, 180, 120]
    _, p = welch(mean_of(spread), mean_of([200] * 5))
    assert p == pytest.approx(stats.ttest_1samp(spread, 200).pvalue)


def test_contrast_over_shared_seeds_is_taken_seed_by_seed():
    rng = np.random.default_rng(0)
    table, weights = rng.normal(size=(3, 8)) + 50 * rng.normal(size=8), np.array([-1, 0.25, 0.75])
    result = contrast([dict(enumerate(row)) for row in table], weights)
    by_seed = weights @ table
    assert result == pytest.approx((by_seed.mean(), by_seed.var(ddof=1) / 8, 8))


def test_contrast_over_separate_seeds_adds_variances():
    result = contrast([{0: 1, 1: 2, 2: 3}, {3: 10, 4: 14}], [-1, 1])
    assert result == pytest.approx((10, 1 / 3 + 8 / 2, 2))


def test_a_setting_without_effect_has_no_trend_from_rounding():
    same = dict(enumerate(np.random.default_rng(0).normal(size=10)))
    assert contrast([same] * 3, [-0.1, -0.2, 0.3]) == (0, 0, 10)


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1]
    assert holm([]) == []


def test_probability_of_improvement_counts_ties_as_half():
    assert wins([1, 3], [1, 2]).mean() == 2.5 / 4
    assert wins([200] * 5, [200] * 5).mean() == 0.5


@pytest.mark.parametrize("actions", [2, 11])
def test_simulated_estimators_agree_with_theory(actions):
    single, double = simulate_bias(actions)
    assert single.value == pytest.approx((actions - 1) / (actions + 1), abs=0.015)
    assert double.value == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("margin", [0.2, 2, 5])
def test_equivalence_is_two_one_sided_tests(margin):
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 3, 12), rng.normal(0, 1, 20)
    sides = [
        stats.ttest_ind(first + shift, second, equal_var=False, alternative=alternative).pvalue
        for shift, alternative in ((margin, "greater"), (-margin, "less"))
    ]
    p = Welch(mean_of(first), mean_of(second)).p_within(margin)
    assert p == pytest.approx(min(1, 2 * max(sides)))
