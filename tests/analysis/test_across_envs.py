"""Aggregates over envs. benchmarks/against_rliable.py checks them against the reference."""

import numpy as np
import pytest
from analysis.synthetic import NOISE
from scipy import stats

from rlexp.analysis.across_envs import THRESHOLDS, Scores


def scores(by_env):
    return Scores(list(by_env), np.random.default_rng(0))


@pytest.mark.parametrize("shape", [(5, 8), (3, 7)])
def test_the_aggregates_are_scipys(shape):
    ours, theirs = np.random.default_rng(1).random((2, *shape)).round(1)
    assert scores(ours).iqm().value == pytest.approx(stats.trim_mean(ours, 0.25, axis=None))
    assert scores(ours).profile()[0] == pytest.approx([(ours > t).mean() for t in THRESHOLDS])
    u = stats.mannwhitneyu(ours, theirs, axis=1).statistic
    assert scores(ours).improvement_on(scores(theirs)).value == pytest.approx(
        u.mean() / shape[1] ** 2
    )


def test_the_bootstrap_draws_each_envs_seeds_apart():
    ours = np.random.default_rng(1).normal(size=(4, 12)) + np.arange(4)[:, None]
    expected = stats.bootstrap(
        tuple(ours),
        lambda *envs, axis: stats.trim_mean(np.concatenate(envs, axis), 0.25, axis),
        method="percentile",
        rng=np.random.default_rng(2),
    )
    assert scores(ours).iqm()[1:] == pytest.approx(tuple(expected.confidence_interval), abs=0.03)


def test_an_env_with_more_seeds_counts_no_more():
    assert scores([np.zeros(100), np.ones(4)]).iqm().value == pytest.approx(0.5)


def test_each_env_is_scaled_from_its_worst_run_to_its_best(sweep):
    for env, scale in (("acrobot", 1), ("cartpole", 1000)):
        sweep.add("dqn", scale * NOISE, config={"env.name": env})
        sweep.add("ppo", scale * (NOISE + 6), config={"env.name": env})
    sweep.add("lone", NOISE + 99, config={"env.name": "acrobot"})
    [across] = sweep.analyse().across
    assert across.ranges == {"acrobot": (-2, 8), "cartpole": (-2000, 8000)}
    assert [iqm.value for iqm in across.iqm.values()] == pytest.approx([0.2, 0.8])
    assert across.improvement == {("ppo", "dqn"): pytest.approx((1, 1, 1))}
    assert across.left_out == ["lone"]
    names = {chart.name for chart in sweep.analyse().charts()}
    assert {"across_iqm", "across_profile", "across_improvement"} <= names
