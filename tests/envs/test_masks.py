"""Reading an env's action mask."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete
from probes import registered

from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.settings import EnvSettings
from rlexp.envs.trial import try_out
from rlexp.errors import RunFailed, UserError


@registered
class Shelves(gym.Env):
    """Each of three shelves takes one box. `ways` says where the mask is offered."""

    action_space = Discrete(3, start=-1)

    def __init__(self, ways=("info",), spoil=lambda mask, step: mask, ends=True):
        self.ways, self.spoil, self.ends = ways, spoil, ends
        name = "action_mask" if "obs" in ways else "free"
        self.observation_space = Dict({name: MultiBinary(3)})
        if "method" in ways:
            self.action_masks = lambda: self.free.tolist()

    def _shown(self):
        mask = self.spoil(self.free.copy(), 3 - self.free.sum())
        info = {"action_mask": mask} if "info" in self.ways and mask is not None else {}
        return dict.fromkeys(self.observation_space, self.free.copy()), info

    def reset(self, *, seed=None, options=None):
        self.free = np.ones(3, np.int8)
        return self._shown()

    def step(self, action):
        assert self.free[action + 1]
        self.free[action + 1] = 0
        obs, info = self._shown()
        return obs, 1.0, self.ends and not self.free.any(), False, info


def shelves(limit=None, **kwargs):
    return EnvSettings(id=Shelves.id, kwargs=kwargs, masks=True, max_episode_steps=limit)


def play(envs, *actions):
    for action in actions:
        envs.give(torch.tensor([action]))
        envs.step()
        next_obs, _, goes_on = envs.finish_step(envs.limit)
        envs.require_finite()
        envs.move_on(next_obs)
    return bool(goes_on)


def started(settings):
    (envs := GymEnvs(settings, 1, seed=0)).reset()
    return envs


@pytest.mark.parametrize("ways", [["info"], ["obs"], ["method"], ["info", "obs", "method"]])
def test_a_mask_is_found_wherever_it_is_offered(ways):
    assert try_out(shelves(ways=ways), True).has_masks
    envs = started(shelves(ways=ways))
    play(envs, 2)
    assert envs.mask.tolist() == [[True, True, False]]
    with pytest.raises(RunFailed, match="forbids"):
        play(envs, 2)
    envs.reset()
    assert envs.mask.all()


def test_taxi_has_a_mask_and_frozen_lake_has_none():
    taxi = next(name for name in gym.registry if name.startswith("Taxi"))
    for name, has_masks in ((taxi, True), ("FrozenLake-v1", False)):
        assert try_out(EnvSettings(id=name, masks=True), True).has_masks == has_masks


def test_no_action_is_an_error_unless_the_episode_ends():
    for settings in (shelves(), shelves(limit=3, ends=False)):
        assert not play(envs := started(settings), 0, 1, 2)  # nothing can follow
        assert envs.next_mask.all()
    with pytest.raises(RunFailed, match="allows no action"):
        play(started(shelves(ends=False)), 0, 1, 2)


def test_the_last_step_needs_no_mask():
    play(envs := started(shelves(spoil=lambda mask, step: mask if step < 3 else None)), 0, 1, 2)
    assert envs.terminated


@pytest.mark.parametrize(
    ("kwargs", "cause"),
    [
        ({"spoil": lambda mask, step: mask.nonzero()[0]}, "True or False for each of the 3"),
        ({"spoil": lambda mask, step: np.where(mask, 1, -np.inf)}, "True or False"),
        ({"spoil": lambda mask, step: mask if step else None}, "some of the time"),
        ({"spoil": lambda mask, step: None if step else mask}, "some of the time"),
        ({"spoil": lambda mask, step: 1 - mask, "ways": ["info", "method"]}, "differ"),
        ({"ends": False}, "allows no action"),
    ],
)
def test_a_doubtful_mask_is_refused(kwargs, cause):
    with pytest.raises(UserError, match=cause):
        try_out(shelves(**kwargs), False)


@pytest.mark.parametrize("mask", [[1, 0, 0, 1, 1], ([True, False], [False, True, True])])
def test_each_dimension_has_its_own_flags(mask):
    env = Shelves(spoil=lambda *_: mask)
    env.action_space = MultiDiscrete([2, 3])
    (envs := GymEnvs(shelves(), 1, 0, [env])).reset()
    allowed = []
    for action in range(6):
        envs.give(torch.tensor([action]))
        allowed += [] if envs.is_forbidden else envs.command.tolist()
    assert allowed == [[0, 1], [0, 2]]
