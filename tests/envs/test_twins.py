"""The twins against Gymnasium's own envs."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch
from probes import algo, table, train
from scipy import stats

from rlexp.envs.build import make_envs
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.make import make_env
from rlexp.envs.settings import EnvSettings
from rlexp.envs.simulation import Simulation
from rlexp.envs.twins import make_twin

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


def at_random(obs, space):
    return space.sample()


def swing(column):
    """Pushes the way that it is going, which takes it to its limits."""
    return lambda obs, space: (
        2 * int(obs[column] > 0) if space.shape == () else np.sign(obs[column, None]) * space.high
    )


def drift(obs, space):
    return int(obs[2] + obs[3] / 2 > 0.06)


# Each with a column of the observation, and a size that it has to reach.
PLAYS = {
    "CartPole falls": ("CartPole-v1", {}, at_random, 2, 0.209),
    "CartPole drifts off": ("CartPole-v0", {"sutton_barto_reward": True}, drift, 0, 2.4),
    "Pendulum at random": ("Pendulum-v1", {"g": 3.0}, at_random, 2, 1),
    "Pendulum at full speed": ("Pendulum-v1", {}, swing(2), 2, 8),
    "MountainCar hits the wall": ("MountainCar-v0", {}, swing(1), 0, 1.2),
    "MountainCar is too slow": ("MountainCar-v0", {"goal_velocity": 0.06}, swing(1), 0, 1.2),
    "The continuous car": ("MountainCarContinuous-v0", {}, swing(1), 0, 1),
    "Acrobot at random": ("Acrobot-v1", {}, at_random, 5, 1),
    "Acrobot swings up": ("Acrobot-v1", {}, swing(5), 5, 9),
}


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("play", PLAYS)
def test_a_twin_follows_gymnasium_step_for_step(play):
    env_id, kwargs, choose, column, reached = PLAYS[play]
    twin, real = make_twin(EnvSettings(id=env_id, kwargs=kwargs)), gym.make(env_id, **kwargs)
    real, seen, has_ended = real.unwrapped, [], True
    real.action_space.seed(0)
    for time in range(400):
        obs = real.reset(seed=time)[0] if has_ended else seen[-1]
        state, action = torch.tensor(np.array([real.state], float)), choose(obs, real.action_space)
        state, reward, terminated = twin.step(state, torch.tensor(np.array([action])))
        obs, real_reward, has_ended, _, _ = real.step(action)
        np.testing.assert_allclose(twin.observe(state)[0], obs, atol=1e-6, rtol=1e-7)
        assert (float(reward), bool(terminated)) == (pytest.approx(real_reward, 1e-6), has_ended)
        seen.append(obs)
    assert np.abs(seen)[:, column].max() >= reached


@pytest.mark.parametrize("env_id", sorted({play[0] for play in PLAYS.values()} - {"CartPole-v0"}))
def test_starts_are_spread_as_gymnasiums(env_id):
    real = gym.make(env_id).unwrapped
    theirs = np.array([(real.reset(seed=seed), real.state)[1] for seed in range(2_000)])
    ours = Simulation(make_twin(EnvSettings(id=env_id)), 2_000).given().numpy()
    for column in range(theirs.shape[1]):
        assert stats.ks_2samp(ours[:, column], theirs[:, column]).pvalue > 1e-3
    assert (np.abs(np.cov(ours.T) - np.cov(theirs.T)) <= 0.15 * theirs.var(0).max()).all()


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake-v1", {"desc": ["SFH", "SFG"], "success_rate": 0.8}),
        ("FrozenLake8x8-v1", {"is_slippery": False, "reward_schedule": (5, -2, -0.1)}),
        ("FrozenLake-v1", {"map_name": None}),
        ("CliffWalkingSlippery-v1", {}),
        (TAXI, {"is_rainy": True}),
    ],
)
def test_a_table_twin_gives_each_outcome_its_chance(env_id, kwargs):
    settings = EnvSettings(id=env_id, kwargs=kwargs)
    twin, real, draws = make_twin(settings), make_env(settings).unwrapped, 1_000
    starts = np.bincount(Simulation(twin, 30 * draws).given(), minlength=len(real.P)) / (30 * draws)
    np.testing.assert_allclose(starts, real.initial_state_distrib, atol=0.002, rtol=0.02)
    assert not starts[real.initial_state_distrib == 0].any()
    torch.manual_seed(0)
    for state in list(real.P)[:: len(real.P) // 16 or 1]:
        for action, outcomes in real.P[state].items():
            wanted = Counter()
            for chance, *outcome in outcomes:
                wanted[tuple(outcome)] += chance
            result = twin.step(torch.full((draws,), state), torch.full((draws,), action))
            counts = Counter(zip(*(column.tolist() for column in result), strict=True))
            shares = {outcome: count / draws for outcome, count in counts.items()}
            assert shares == pytest.approx(dict(+wanted), abs=0.07)
        if env_id == TAXI:
            assert (
                twin.action_masks(torch.tensor([state])).numpy() == real.action_mask(state)
            ).all()


@pytest.mark.parametrize("env_id", ["Acrobot-v1", "MountainCarContinuous-v0", TAXI])
def test_native_code_plays_the_episodes_that_eager_torch_would(env_id, tmp_path):
    def played(capture):
        env = {"id": env_id, "num_envs": 3, "max_episode_steps": 7, "masks": env_id == TAXI}
        settings = algo("sac", random_steps=999, learning_starts=999)
        trainer = train(tmp_path / str(capture), settings, env, 90, capture=capture)
        assert trainer.envs.capturable and trainer.agent.executor.reasons() == {}
        return table(trainer, "episodes").tolist(), trainer.envs.obs

    for native, eager in zip(played(True), played(False), strict=True):
        np.testing.assert_allclose(native, eager, atol=1e-5)


CLIP = {"name": "ClipReward", "kwargs": {"min_reward": -0.001}}


@pytest.mark.parametrize(
    "settings",
    [
        {"id": "Pendulum-v1", "wrappers": [CLIP]},
        {"id": "Pendulum-v1", "twin": False},
        {"id": "Pendulum-v1", "kwargs": {"render_mode": "rgb_array"}},
        {"id": TAXI, "kwargs": {"fickle_passenger": True}},
    ],
)
def test_a_twin_gives_way(settings):
    assert type(make_envs(EnvSettings(**settings), 1, seed=0)) is GymEnvs
