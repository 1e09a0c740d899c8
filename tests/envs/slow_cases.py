"""Envs for the tests of stepping in parallel."""

import functools
import os
import time

import gymnasium as gym
import numpy as np


class Levels(gym.Env):
    """Has a mask, random lengths, and a level that outlives each episode."""

    observation_space, action_space = gym.spaces.Box(0, 99, (2,)), gym.spaces.Discrete(3)

    def __init__(self):
        self.level = 0

    def _shown(self):
        self.closed = int(self.np_random.integers(3))
        mask = np.arange(3) != self.closed
        return np.float32([self.level, self.closed]), {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level += 1
        return self._shown()

    def step(self, action):
        assert action != self.closed
        obs, info = self._shown()
        return obs, float(action * self.level), self.np_random.random() < 0.2, False, info


class Sleeps(Levels):
    def step(self, action):
        time.sleep(0.001)
        return super().step(action)


class FailsElsewhere(Levels):
    def __init__(self, fault, home):
        super().__init__()
        self.fault, self.home = fault, home

    def step(self, action):
        if os.getpid() == self.home:
            return super().step(action)
        if self.fault == "exit":
            os._exit(3)
        raise KeyError("no such part")


class DrawsFromNumPy(Levels):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + np.random.rand(), *rest  # noqa: NPY002


@functools.cache
def _simulator():
    return np.random.default_rng(0)


class SharesASimulator(Levels):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + _simulator().random(), *rest


class CountsInItsClass(Levels):
    made = 0

    def __init__(self):
        super().__init__()
        CountsInItsClass.made += 1
