"""Users' code that is natural to write and easy to get quietly wrong."""

import random

import numpy as np
import torch
from torch import nn

from rlexp.algos.dqn import DQN


class Shrinking(DQN):
    """Branches on a Python value, so rarely that no spot check would meet the branch."""

    now = 0

    def learn(self, step, episode_ended):
        if step > 170:
            self.now = step
        super().learn(step, episode_ended)

    def update(self):
        super().update()
        if self.now % 50 == 25:
            self.optimiser.weights.vector.mul_(0.5)


class PlainPython(DQN):
    """Explores as tutorials do: with counters, a NumPy table and any generator at hand."""

    calls = 0

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.rates, self.tried = {"epsilon": 1.0}, np.zeros(2)
        self.generator, self.dice_cup = np.random.default_rng(0), random.Random(0)

    def act(self, obs):
        action, max_q = super().act(obs)
        self.calls += 1
        self.rates["epsilon"] *= 0.999
        roll = random.random() + np.random.rand() + self.generator.random()  # noqa: NPY002
        if (roll + self.dice_cup.random()) % 1 < self.rates["epsilon"] and self.calls % 7:
            action = torch.tensor([self.tried.argmin()])
        self.tried[action.item()] += 1
        return action, max_q


class Switching(DQN):
    """Changes a Python value once, after many native calls."""

    shrink = 1.0

    def learn(self, step, episode_ended):
        if step == 150:
            self.shrink = 0.999
        super().learn(step, episode_ended)

    def update(self):
        super().update()
        self.optimiser.weights.vector.mul_(self.shrink)


class Hoarding(DQN):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.ends = set()

    def learn(self, step, episode_ended):
        if episode_ended:
            self.ends.add(step)
        super().learn(step, episode_ended)


class WithTorchOptimiser(DQN):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.rmsprop = torch.optim.RMSprop(self.online.parameters())

    def update(self):
        self.rmsprop.zero_grad()
        self.losses(self.batch())[0].mean().backward()
        self.rmsprop.step()


class InPlace(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.frozen = nn.Linear(shape[0], 8).requires_grad_(False)
        self.first, self.second = nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False)
        self.second.weight = self.first.weight

    def forward(self, x):
        x *= 2
        return self.second(self.first(self.frozen(x)).relu())
