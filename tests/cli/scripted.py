"""A user's env that can be told to misbehave."""

import random
import signal
import weakref
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil


class Scripted(gym.Env):
    """Episodes of 30 steps. `fault` happens on this object's step `at`, unless ./mended exists."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, fault=None, at=250, offset=0.0, dimensions=0, bound=1.0):
        self.fault, self.at, self.offset, self.steps = fault, at, offset, 0
        box = gym.spaces.Box(-bound, bound, (dimensions,))
        self.action_space = box if dimensions else gym.spaces.Discrete(2)

    def observe(self):
        source = random.SystemRandom() if self.fault == "unrepeatable" else self.np_random
        self.sign = source.uniform(-1, 1)
        return np.array([self.sign, 0.5]) + self.offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        reward = float((np.sum(action) > 0) == (self.sign > 0))
        if self.steps == self.at and not Path("mended").exists():
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator broke")
            if self.fault == "die":
                psutil.Process().kill()
            if self.fault == "terminate":
                signal.raise_signal(signal.SIGTERM)
            if self.fault == "edit":
                Path("conf/algo/mine.yaml").write_text("lr: [broken")
            if self.fault == "nan_obs":
                return np.full(2, np.nan), reward, False, False, {}
            reward = np.nan if self.fault == "nan_reward" else reward
        return self.observe(), reward, False, False, {}


class Littering(Scripted):
    """Each step leaves a reference cycle behind, and is rewarded with how many are uncollected."""

    litter = weakref.WeakSet()

    def step(self, action):
        scene = Scripted()
        scene.itself = scene
        self.litter.add(scene)
        return self.observe(), len(self.litter), False, False, {}


class Doors(gym.Env):
    """Three steps. In each, the door with the step's number pays 1."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, float(action == self.time - 1), self.time == 3, False, {}


gym.register("Doors-v0", Doors)
gym.register("Littering-v0", Littering, max_episode_steps=1)
gym.register("Scripted-v0", Scripted, max_episode_steps=30)
gym.register("Endless-v0", Scripted)
