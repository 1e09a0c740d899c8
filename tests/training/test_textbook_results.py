"""The textbook's settings reach the textbook's results. Minutes in all, so marked slow."""

import statistics

import pytest

import rlexp

pytestmark = pytest.mark.slow


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda overrides, seeds=10: [
        rlexp.train(f"{overrides} seed={seed} eval.episodes=0") for seed in range(seeds)
    ]


@pytest.mark.parametrize(
    ("overrides", "episodes", "floor"),
    [
        ("algo=dqn env=cartpole", 50, 180),
        ("algo=double_dqn env=cartpole_shaped", 50, 200),
        *(
            (f"algo={kind}dqn env=pendulum", 20, -320)
            for kind in ("", "double_", "dueling_", "clipped_double_")
        ),
        ("algo=reinforce env=cartpole", 50, 150),
        ("algo=actor_critic env=cartpole", 50, 195),
        ("algo=trpo env=cartpole", 50, 150),
        ("algo=ppo env=cartpole", 50, 175),
        ("algo=trpo env=pendulum", 20, -400),
        ("algo=ppo env=pendulum", 20, -400),
        ("algo=ddpg env=pendulum", 20, -220),
        ("algo=sac env=pendulum", 20, -220),
        ("algo=sac env=cartpole", 20, 180),
        # A random policy gets about 22.
        *(
            (f"algo=actor_critic env=cartpole algo.weight={w}", 50, 50)
            for w in ("return", "baseline", "q", "advantage")
        ),
    ],
)
def test_median_of_the_last_episodes(runs, overrides, episodes, floor):
    means = [run.episodes["return"].tail(episodes).mean() for run in runs(overrides)]
    assert statistics.median(means) >= floor


def test_double_dqn_is_above_zero_less_than_half_as_often(runs):
    plain, double = (
        statistics.mean(
            run.info["final"]["q_above_zero_share"] for run in runs(f"algo={algo} env=pendulum")
        )
        for algo in ("dqn", "double_dqn")
    )
    assert double < plain / 2
