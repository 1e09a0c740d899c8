"""Steps envs with an agent: the inner loop of both training and evaluation."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from rlexp.algos.base.agent import Agent
from rlexp.capture import captured
from rlexp.core.spec import Transition
from rlexp.envs.batch import Envs
from rlexp.training.stopping import Stop


class Player(ABC):
    def __init__(self, agent: Agent, envs: Envs, limit: int | None, stop: Stop) -> None:
        self.agent, self.envs, self.limit, self.stop = agent, envs, limit, stop
        self.executor, self.device = agent.executor, agent.step.device
        self.action = envs.spec.zero_actions(envs.spec.num_envs).to(self.device)

    @abstractmethod
    def choose(self, obs: Tensor, *mode: Any) -> Tensor: ...

    @abstractmethod
    def observe(self, step: Transition) -> None: ...

    def play(self, steps: int, *mode: Any) -> int:
        """Step every env up to `steps` times, but not past an episode's end. Returns how often."""
        if self.envs.capturable:
            return self.whole_step.repeat(steps, *mode, until=self.envs.any_end)
        any_end = self.envs.arrays.any_end
        for done in range(1, steps + 1):
            self.before_step(*mode)
            self.envs.step()
            self.after_step()
            if any_end or self.stop.requested:
                return done
        return steps

    @captured
    def before_step(self, *mode: Any) -> None:
        with self.agent.acting():
            obs = self.agent.normalise(self.envs.obs.to(self.device))
            self.action.copy_(self.choose(obs, *mode))
        self.envs.command.copy_(self.envs.actions.command(self.action.to(self.envs.obs.device)))

    @captured
    def after_step(self) -> None:
        envs = self.envs
        next_obs, reward, goes_on = envs.finish_step(self.limit)
        discount = goes_on * self.agent.settings.gamma
        step = (envs.obs, self.action, reward, next_obs, discount, envs.end)
        with torch.no_grad():
            self.observe(Transition(*(part.to(self.device) for part in step)))
        envs.obs.copy_(next_obs)

    @captured
    def whole_step(self, *mode: Any) -> None:
        self.before_step(*mode)
        self.envs.step()
        self.after_step()
