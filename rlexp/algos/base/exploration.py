"""Ways to explore."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlexp.core.randomness import HeldNoise


class EpsilonGreedy:
    """The best action, or with probability ε a random one."""

    def __init__(self, agent: Any, correlation: float = 0.0) -> None:
        """With a `correlation`, the dice stay as they fell with that probability."""
        roll = partial(agent.random.uniform, agent.spec.num_envs, 2)
        self.dice = HeldNoise(agent.random, roll, correlation)

    def __call__(self, q: Tensor, epsilon: Tensor | float) -> Tensor:
        whether, which = self.dice.draw().unbind(1)
        return torch.where(whether < epsilon, (which * q.shape[1]).long(), q.argmax(1))
