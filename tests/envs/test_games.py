"""Atari and MinAtar."""

from contextlib import closing

import numpy as np
import pytest
import torch

from rlexp.core.holdings import tensors
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError


def atari(env_id, **settings):
    pytest.importorskip("ale_py")
    settings = EnvSettings(id=env_id, atari_preprocessing=True, frame_stack=4, **settings)
    return closing(GymEnvs(settings, 1, seed=0))


def minatar(game):
    pytest.importorskip("minatar")
    return closing(GymEnvs(EnvSettings(id=f"MinAtar/{game}-v1"), 1, seed=0))


def episode(envs, number, steps=40):
    """The frames of the episode with this number, under fixed actions."""
    envs.episode.fill_(number - 1)
    envs.reset()
    frames = [envs.frame.clone()]
    for action in np.random.default_rng(0).integers(envs.spec.n_actions, size=steps):
        envs.command.fill_(action)
        envs.step()
        frames.append(envs.finish_step(None)[0].clone())
        if envs.end:
            break
    return torch.cat(frames, 1)


@pytest.mark.parametrize("env_id", ["ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_a_step_is_four_emulator_frames(env_id):
    with atari(env_id) as envs:
        assert (envs.spec.obs_shape, envs.spec.obs_dtype) == ((4, 84, 84), torch.uint8)
        env = envs.members[0]
        env.reset(seed=0)
        frames = [env.step(0)[-1]["episode_frame_number"] for _ in range(5)]
    assert np.diff(frames).tolist() == [4] * 4


def test_a_reseeded_atari_reset_repeats():
    with atari("ALE/Pong-v5") as envs, atari("ALE/Pong-v5") as fresh:
        first, second, again = (episode(envs, number) for number in (1, 2, 1))
        assert torch.equal(first, again) and not torch.equal(first, second)
        assert torch.equal(episode(fresh, 2), second)


def test_losing_a_life_in_breakout_ends_the_future_but_not_the_game():
    with atari("ALE/Breakout-v5", life_loss_is_terminal=True) as envs:
        envs.reset()
        envs.command.fill_(1)  # fire, and never move
        futures_ended = 0
        while not envs.end:
            envs.step()
            futures_ended += not envs.finish_step(1_000)[2]
    assert futures_ended == 5 and envs.terminated


def test_atari_preprocessing_is_refused_for_other_envs():
    with pytest.raises(UserError, match="not an Atari game"):
        atari("CartPole-v1")


@pytest.mark.parametrize(
    ("game", "channels"),
    [("Asterix", 4), ("Breakout", 4), ("Freeway", 7), ("Seaquest", 10), ("SpaceInvaders", 6)],
)
def test_minatar_episodes_depend_on_their_seed_alone(game, channels):
    with minatar(game) as envs:
        assert (envs.spec.obs_shape, envs.spec.obs_dtype) == ((channels, 10, 10), torch.bool)
        for number in range(1, 41):
            plays = []
            for last_action in (1, 2):  # which a sticky first step must not repeat
                envs.reset()
                envs.command.fill_(last_action)
                envs.step()
                plays.append(episode(envs, number, 3))
            assert torch.equal(*plays)


@pytest.mark.parametrize("make", [lambda: atari("ALE/Pong-v5"), lambda: minatar("Freeway")])
def test_a_game_is_brought_back_to_the_middle_of_an_episode(make):
    with make() as envs, make() as resumed:
        episode(envs, 1), episode(envs, 2)
        for name, tensor in tensors(resumed).items():
            tensor.copy_(tensors(envs)[name])
        assert resumed.restore(envs.save()) is None
