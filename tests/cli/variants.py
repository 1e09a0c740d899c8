"""Users' code that is natural to write and easy to get quietly wrong."""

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
