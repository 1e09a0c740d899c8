"""Seeds give separate streams, and evaluation takes nothing from them."""

import random

import numpy as np
import pytest
import torch
from probes import OneState, algo, registered, train

from rlexp.core.holdings import tensors


@pytest.mark.parametrize("twin", [True, False])
def test_every_seed_env_and_episode_has_a_start_of_its_own(twin, tmp_path):
    starts = []
    for seed in (0, 1):
        env = {"id": "CartPole-v1", "num_envs": 4, "max_episode_steps": 1, "twin": twin}
        trainer = train(tmp_path / str(seed), algo("dqn"), env, 12, seed=seed)
        starts += trainer.agent.buffer[torch.arange(12)].obs[:, 0].tolist()
    assert len(set(starts)) == 2 * 4 * 3


@registered
class GlobalRandomness(OneState):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.random.rand() + random.random() + torch.rand(()).item(), *rest  # noqa: NPY002


@pytest.mark.parametrize(
    ("name", "env_id"),
    [
        ("rainbow", "CartPole-v1"),
        ("ppo", "Pendulum-v1"),
        ("sac", "Pendulum-v1"),
        ("td3", "MountainCarContinuous-v0"),
        ("dqn", GlobalRandomness.id),
    ],
)
def test_evaluating_more_often_does_not_change_training(name, env_id, tmp_path):
    shared = {"gamma": 0.5, "learning_starts": 20, "batch_size": 8, "buffer_size": 100}
    shared |= {"rollout_steps": 16, "epochs": 2, "normalise_rewards": True}
    settings = algo(name, shared, normalise_observations=True)

    def trained(every):
        env, evaluation = {"id": env_id, "max_episode_steps": 15}, {"every": every, "episodes": 1}
        trainer = train(tmp_path / str(every), settings, env, 60, eval=evaluation)
        return tensors(trainer.agent), (trainer.folder / "episodes.csv").read_bytes()

    (state, episodes), (other_state, other_episodes) = trained(60), trained(13)
    assert episodes == other_episodes
    torch.testing.assert_close(state, other_state, atol=0, rtol=0)
