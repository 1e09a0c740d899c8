"""Measures a policy's return, and how far its critic is from the truth."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlexp.algos.base.agent import Agent
from rlexp.core.randomness import Random, derive_seed
from rlexp.core.transition import Transition
from rlexp.envs.batch import Envs
from rlexp.training.player import Player
from rlexp.training.stopping import Stop

NEGLIGIBLE = 1e-3  # a rollout goes on until what remains is discounted to this
LONGEST_TAIL = 10_000
_CHUNK = 1_024


@dataclass
class Evaluation:
    returns: list[float] = field(default_factory=list)
    estimates: list[float] = field(default_factory=list)
    realised: list[float] = field(default_factory=list)
    capped: int = 0  # episodes that were cut off before they ended
    steps: int = 0
    bias_missing: str | None = None

    def row(self) -> dict[str, float]:
        row = {"return_mean": np.mean(self.returns), "return_std": np.std(self.returns)}
        if self.estimates:
            estimate, realised = np.mean(self.estimates), np.mean(self.realised)
            row |= {"value_estimate": estimate, "value_realised": realised}
            row["bias"] = estimate - realised
        return {name: float(value) for name, value in row.items()} | {"capped": self.capped}


class Compared(NamedTuple):
    """Each visited state's estimate, and the discounted return that followed."""

    estimates: list[float]
    realised: list[float]
    known: int | None  # if the episode was cut short: for how many states that return is known


def tail_length(gamma: float) -> int:
    if gamma in (0, 1):
        return LONGEST_TAIL if gamma else 0
    return min(math.ceil(math.log(NEGLIGIBLE) / math.log(gamma)), LONGEST_TAIL)


class Evaluator(Player):
    """Plays one episode after another, so short episodes count no more than long ones."""

    def __init__(
        self, agent: Agent, envs: Envs, max_steps: int, stop: Stop, past_limit: bool = False
    ) -> None:
        super().__init__(agent, envs, None, stop)
        self.length = envs.limit or max(max_steps, envs.spec.max_episode_steps or 0)
        self.past_limit = past_limit or not envs.spec.max_episode_steps  # then it is our own cap
        self.random = Random(0, self.device)
        self.estimate, self.bonus = (torch.zeros(1, device=self.device) for _ in range(2))
        self.trace = torch.zeros(_CHUNK, 3, device=self.device)  # estimate, reward, discount
        self.on_step: Callable[[], None] | None = None

    def choose(self, obs: Tensor, *mode: Any) -> Tensor:
        if mode == ("greedy",):
            return self.policy(self.agent.greedy, obs)
        if mode == ("sample",):
            return self.policy.explore(obs)
        action, estimate, bonus = self.policy(self.agent.assess, obs, self.random)
        self.estimate.copy_(self.in_env_units(estimate))
        self.bonus.copy_(self.in_env_units(self.bonus.zero_().add_(bonus)))
        return action

    def observe(self, step: Transition) -> None:
        with self.agent.acting():
            reward = self.agent.shaped_reward(step) / self.envs.settings.reward_scale + self.bonus
        row = (self.envs.length.to(self.device) - 1) % _CHUNK
        self.trace[row] = torch.cat([self.estimate, reward, step.discount])

    def evaluate(
        self, seed: int, episodes: int, bias_episodes: int, acting: str = "greedy"
    ) -> Evaluation:
        """Greedy episodes give the return; episodes of the critic's own policy give the bias.
        With `acting="sample"`, the policy explores as it did in training."""
        result, arrays = Evaluation(), self.envs.arrays
        self.envs.seed, arrays.episode[0] = seed, 0
        self.random.counter.fill_(derive_seed(seed, "actions"))
        assessed = min(bias_episodes, episodes) if self.agent.has_critic else 0
        shared = assessed if self.agent.critic_is_greedy else 0
        compared: list[Compared] = []
        for number in range(episodes + assessed - shared):
            mode = acting if shared <= number < episodes else "assess"
            self.start_episodes(everywhere=True)
            trace = self._continue_to(self.length, mode)
            if number < episodes:
                result.returns.append(float(arrays.total[0]))
                result.capped += not arrays.end[0] and self.envs.limit is None
            if mode == "assess":
                compared.append(self._compare(trace))
            result.steps += int(arrays.length[0])
        self._pool(compared, result)
        return result

    def _continue_to(self, length: int, mode: str) -> list[list[float]]:
        arrays, trace = self.envs.arrays, []
        while (done := int(arrays.length[0])) < length and not arrays.end[0]:
            self.stop.check()
            start = done % _CHUNK
            played = self.play(1 if self.on_step else min(length - done, _CHUNK - start), mode)
            self.envs.require_finite()
            if mode == "assess":
                trace += self.trace[start : start + played].tolist()
            if self.on_step:
                self.on_step()
        return trace

    def _compare(self, trace: list[list[float]]) -> Compared:
        arrays, visited = self.envs.arrays, len(trace)
        cut_short = not arrays.terminated[0]
        if self.envs.settings.timeout_is_terminal and (arrays.end[0] or self.envs.limit):
            trace[-1][2], cut_short = 0.0, False
        elif cut_short and self.past_limit and self.envs.lift_limit():
            # The agent bootstraps through the time limit, so the true value goes past it.
            trace += self._continue_to(visited + tail_length(self.agent.settings.gamma), "assess")
            cut_short = arrays.end[0] and not arrays.terminated[0]
        realised, unseen, returns, known = 0.0, 1.0, [], 0
        for step in reversed(range(len(trace))):
            _, reward, discount = trace[step]
            realised, unseen = reward + discount * realised, discount * unseen
            returns.append(realised)
            known = known or (step + 1) * (unseen <= NEGLIGIBLE)
        estimates = [estimate for estimate, _, _ in trace[:visited]]
        return Compared(estimates, returns[::-1][:visited], known if cut_short else None)

    def _pool(self, compared: list[Compared], result: Evaluation) -> None:
        """Late states are left out of every episode alike. Keeping them only where the episode
        ended in time would pick the states by what followed."""
        known = min((each.known for each in compared if each.known is not None), default=None)
        for estimates, realised, _ in compared:
            result.estimates += estimates[:known]
            result.realised += realised[:known]
        if known == 0:
            result.bias_missing = "the env cuts its episodes off before their values are known"
            if not (self.past_limit or (self.envs.limit and self.envs.arrays.truncated[0])):
                result.bias_missing += ". If it can go on past its limit, set eval.past_limit=true"
