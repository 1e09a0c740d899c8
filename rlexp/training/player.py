"""Steps envs with a policy: the inner loop of both training and evaluation."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from rlexp.algos.base.agent import Agent
from rlexp.algos.base.policy import Policy
from rlexp.capture import captured
from rlexp.core.transition import Transition, from_columns
from rlexp.envs.batch import Envs
from rlexp.training.stopping import Stop


class Player(ABC):
    out_of_users_reach = True  # so capture needn't watch it

    def __init__(self, agent: Agent, envs: Envs, limit: int | None, stop: Stop) -> None:
        self.agent, self.envs, self.limit, self.stop = agent, envs, limit, stop
        self.executor, self.device = agent.executor, agent.device
        self.policy = Policy(agent, envs.spec.num_envs, envs.mask if envs.spec.masked else None)
        self.action = envs.spec.zero_actions(envs.spec.num_envs).to(self.device)
        self.carried = {name: value.clone() for name, value in self.policy.carry.items()}

    @abstractmethod
    def choose(self, obs: Tensor, *mode: Any) -> Tensor: ...

    @abstractmethod
    def observe(self, step: Transition) -> None: ...

    def start_episodes(self, everywhere: bool = False) -> None:
        """In each env whose episode has ended."""
        if everywhere:
            self.envs.end_all()
        if self.envs.capturable:
            self.start_envs()
        else:
            self.envs.start()
        self.after_start()
        self.envs.require_finite()

    def play(self, steps: int, *mode: Any) -> int:
        """Step every env up to `steps` times, but not past an episode's end. Returns how often."""
        if self.envs.capturable:
            return self.whole_step.repeat(steps, *mode, until=self.envs.any_end)
        before_step, after_step, any_end = (
            self.before_step,
            self.after_step,
            self.envs.arrays.any_end,
        )
        for done in range(1, steps + 1):
            before_step(*mode)
            self.envs.step()
            after_step()
            if any_end or self.stop.requested:
                return done
        return steps

    def in_env_units(self, value: Tensor) -> Tensor:
        """Undoes the scaling of rewards, by the agent and by `env.reward_scale`."""
        return value * (self.agent.value_unit() / self.envs.settings.reward_scale)

    @captured
    def start_envs(self) -> None:
        self.envs.start()

    @captured
    def after_start(self) -> None:
        self.policy.reset(self.envs.end)
        self.envs.finish_start()

    @captured
    def before_step(self, *mode: Any) -> None:
        for name, value in self.policy.carry.items():
            self.carried[name].copy_(value)
        action = torch.as_tensor(self.choose(self.envs.obs, *mode))
        if action.numel() != self.action.numel():  # it would be broadcast
            raise ValueError(
                f"The actions must have the shape {tuple(self.action.shape)}, a row for each env, "
                f"and not {tuple(action.shape)}."
            )
        self.action.copy_(action.reshape(self.action.shape))
        self.envs.give(self.action.to(self.envs.obs.device))

    @captured
    def after_step(self) -> None:
        envs = self.envs
        next_obs, reward, goes_on = envs.finish_step(self.limit)
        discount = goes_on * self.agent.settings.gamma
        extras = self.carried | {f"next_{name}": value for name, value in self.policy.carry.items()}
        if envs.spec.masked:
            extras |= {"mask": envs.mask, "next_mask": envs.next_mask}
        step = Transition(envs.obs, self.action, reward, next_obs, discount, envs.end, extras)
        # Copies, since a user's agent may keep the step, or change it in place.
        copies = {
            name: column.to(self.device, copy=True) for name, column in step.columns().items()
        }
        self.observe(from_columns(copies))
        envs.move_on(next_obs)

    @captured
    def move_envs(self) -> None:
        self.envs.step()

    @captured
    def whole_step(self, *mode: Any) -> None:
        """If one of the three can't be replayed, the others still are."""
        self.before_step(*mode)
        self.move_envs()
        self.after_step()
