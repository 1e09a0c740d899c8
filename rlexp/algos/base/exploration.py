"""Ways to explore."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlexp.core.randomness import HeldNoise
from rlexp.networks.masks import any_allowed, is_allowed


class EpsilonGreedy:
    """The best action, or with probability ε a random one of those that are allowed."""

    def __init__(self, agent: Any, correlation: float = 0.0) -> None:
        """With a `correlation`, the dice stay as they fell with that probability."""
        roll = partial(agent.random.uniform, agent.spec.num_envs, 2)
        self.dice = HeldNoise(agent.random, roll, correlation)
        self.is_masked = agent.spec.masked

    def __call__(self, q: Tensor, epsilon: Tensor | float) -> Tensor:
        whether, which = self.dice.draw().unbind(1)
        random = (
            any_allowed(is_allowed(q), which) if self.is_masked else (which * q.shape[1]).long()
        )
        return torch.where(whether < epsilon, random, q.argmax(1))
