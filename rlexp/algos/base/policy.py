"""What acts, apart from what learns."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from rlexp.algos.base.agent import Agent
from rlexp.algos.base.memory import initial_memories
from rlexp.core.situation import Situation, situated

Choice = TypeVar("Choice")


class Policy:
    """An agent's networks and normaliser, with a carry for each of `count` envs.

    Training, evaluation and a loaded run each have their own, so none disturbs another's episodes.
    """

    def __init__(self, agent: Agent, count: int) -> None:
        self.agent = agent
        start = agent.initial_carry() | initial_memories(agent)
        self.start = {name: value.to(agent.device) for name, value in start.items()}
        self.carry = {name: torch.stack([value] * count) for name, value in self.start.items()}

    def __call__(self, choose: Callable[..., Choice], obs: Tensor, *more: Any) -> Choice:
        """`choose` is one of the agent's methods, such as `greedy`. `obs` is the env's own."""
        agent = self.agent
        with agent.acting(dict(self.carry)) as carry:
            known = {name: carry[name] for name in agent.memories}
            obs = agent.normalise(obs.to(agent.device, copy=True))
            choice = choose(obs := situated(obs, Situation(known, carry=carry)), *more)
            for name, features in agent.memories.items():
                if carry[name] is known[name]:  # a critic, say: it too must see every step
                    features(obs)
            if carry.keys() != self.carry.keys():
                raise ValueError("Each name in self.carry must come from initial_carry().")
            following = {name: value.clone() for name, value in carry.items()}
            for name, value in self.carry.items():
                value.copy_(following[name])
        return choice

    def reset(self, which: Tensor) -> None:
        """These envs start a new episode."""
        for name, value in self.carry.items():
            rows = which.to(value.device).view(-1, *[1] * (value.ndim - 1))
            value.copy_(torch.where(rows, self.start[name], value))
