"""What acts, apart from what learns."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from rlexp.algos.base.agent import Agent
from rlexp.algos.base.memory import initial_memories
from rlexp.core.situation import Situation, situated

Choice = TypeVar("Choice")
Carry = dict[str, Tensor]


def decide(
    agent: Agent, choose: Callable[[Tensor], Choice], obs: Tensor, mask: Tensor | None, carry: Carry
) -> tuple[Choice, Carry]:
    """What `choose` makes of the envs' own observations, and the carry that follows."""
    mask = None if mask is None else mask.to(agent.device)
    with agent.acting(dict(carry), mask) as following:
        known = {name: carry[name] for name in agent.memories if name in carry}
        situation = Situation(known if mask is None else known | {"mask": mask}, carry=following)
        obs = situated(agent.normalise(obs.to(agent.device, copy=True)), situation)
        choice = choose(obs)
        for name, state in known.items():
            if following[name] is state:  # a critic's memory, say: it too must see every step
                agent.memories[name](obs)
    if following.keys() != carry.keys():
        raise ValueError("Each name in self.carry must come from initial_carry().")
    return choice, following


class Policy:
    """An agent's networks and normaliser, with a carry for each of `count` envs.

    Training, evaluation and a loaded run each have their own, so none disturbs another's episodes.
    """

    def __init__(self, agent: Agent, count: int, mask: Tensor | None = None) -> None:
        """`mask` is where the envs keep the action mask of their current observations."""
        self.agent, self.mask = agent, mask
        start = agent.initial_carry() | initial_memories(agent)
        self.start = {name: value.to(agent.device) for name, value in start.items()}
        self.carry = {name: torch.stack([value] * count) for name, value in self.start.items()}

    def __call__(self, choose: Callable[..., Choice], obs: Tensor, *more: Any) -> Choice:
        """`choose` is one of the agent's methods, such as `greedy`. `obs` is the env's own."""
        choice, carry = decide(self.agent, lambda x: choose(x, *more), obs, self.mask, self.carry)
        self._keep(carry)
        return choice

    def explore(self, obs: Tensor) -> Tensor:
        """One env's action, chosen as in training. There the agent acts in several at once."""

        def for_each_env(row: Tensor) -> Tensor:
            return torch.cat([row] * self.agent.spec.num_envs)

        mask = None if self.mask is None else for_each_env(self.mask)
        carry = {name: for_each_env(value) for name, value in self.carry.items()}
        choose = self.agent.act_in_training
        (actions, _), carry = decide(self.agent, choose, for_each_env(obs), mask, carry)
        self._keep({name: value[:1] for name, value in carry.items()})
        return torch.as_tensor(actions).reshape(self.agent.spec.num_envs, -1)[0]

    def _keep(self, carry: Carry) -> None:
        following = {name: value.detach().clone() for name, value in carry.items()}
        for name, value in self.carry.items():
            value.copy_(following[name])

    def reset(self, which: Tensor) -> None:
        """These envs start a new episode."""
        for name, value in self.carry.items():
            rows = which.to(value.device).view(-1, *[1] * (value.ndim - 1))
            value.copy_(torch.where(rows, self.start[name], value))
