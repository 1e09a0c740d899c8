"""Envs whose Python, between replays, changes what an agent's native code depends on."""

import gymnasium as gym

from rlexp.algos import DQN

SHARED = {"weight": 1.0}
AGENTS = []


class Listed(DQN):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        SHARED["weight"], AGENTS[:] = 1.0, [self]

    def next_value(self, next_obs):
        return SHARED["weight"] * super().next_value(next_obs)


class Harmless(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def __init__(self):
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 40:
            self.meddle()
        return self.steps % 3, float(action), False, False, {}

    def meddle(self):
        pass


class ChangesANumber(Harmless):
    def meddle(self):
        SHARED["weight"] = -3.0


class FreezesALayer(Harmless):
    def meddle(self):
        AGENTS[0].online[0].actions.weight.requires_grad_(False)
