"""The torch twins of CartPole and Pendulum against Gymnasium's own envs."""

import numpy as np
import pytest
import torch
from probes import algo, table, train

from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.settings import EnvSettings
from rlexp.envs.twins import Twin, make_envs

RULES = {
    "CartPole falls": ("CartPole-v1", lambda obs, rng: rng.integers(2)),
    "CartPole drifts off": ("CartPole-v1", lambda obs, rng: float(obs[2] + obs[3] / 2 > 0.06)),
    "Pendulum at random": ("Pendulum-v1", lambda obs, rng: rng.uniform(-2, 2)),
    "Pendulum at full speed": ("Pendulum-v1", lambda obs, rng: 2 * np.sign(obs[2].item())),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_twin_follows_gymnasium_step_for_step(rule):
    (env_id, choose), rng, seen = RULES[rule], np.random.default_rng(0), []
    twin, real = (make(EnvSettings(id=env_id), 2, seed=0) for make in (make_envs, GymEnvs))
    assert isinstance(twin, Twin)
    for time in range(400):
        for index in range(2):
            if time % 200 == 0 or real.terminated[index]:
                twin.reset(torch.arange(2) == index), real.reset(torch.arange(2) == index)
            twin.command[index] = real.command[index] = float(choose(real.frame[index], rng))
        twin.step(), real.step()
        twin.finish_step(None), real.finish_step(None)
        for name in ("frame", "reward", "terminated", "truncated"):
            torch.testing.assert_close(getattr(twin, name), getattr(real, name), atol=1e-6, rtol=0)
        seen.append(real.frame.abs().amax(0))
    limit = {"CartPole falls": (2, 0.209), "CartPole drifts off": (0, 2.4)}
    column, reached = (limit | {"Pendulum at full speed": (2, 8)}).get(rule, (2, 0))
    assert torch.stack(seen)[:, column].max() >= reached


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_a_captured_twin_plays_the_episodes_that_gymnasium_would(env_id, tmp_path):
    def episodes(twin):
        env = {"id": env_id, "twin": twin, "num_envs": 2, "max_episode_steps": 25}
        settings = algo("sac", random_steps=999, learning_starts=999)
        trainer = train(tmp_path / str(twin), settings, env, 300, capture=twin)
        assert trainer.envs.capturable == twin and trainer.agent.executor.reasons() == {}
        return table(trainer, "episodes").tolist()

    np.testing.assert_allclose(episodes(True), episodes(False), rtol=1e-5)


CLIP = {"name": "ClipReward", "kwargs": {"min_reward": -0.001}}


@pytest.mark.parametrize(
    "settings", [{"kwargs": {"g": 2.0}}, {"wrappers": [CLIP]}, {"twin": False}]
)
def test_a_twin_gives_way(settings):
    envs = make_envs(EnvSettings(id="Pendulum-v1", **settings), 1, seed=0)
    assert type(envs) is GymEnvs
    envs.reset()
    envs.step()
    assert envs.members[0].unwrapped.g == settings.get("kwargs", {}).get("g", 10)
    assert (envs.reward == -0.001) == ("wrappers" in settings)
