"""The latest steps of an on-policy agent, and the sums over them."""

import math

import torch
from torch import Tensor

from rlexp.buffers.storage import check_fits
from rlexp.core.spec import Spec, Transition


def discounted_sums(values: Tensor, factors: Tensor) -> Tensor:
    """s[t] = values[t] + factors[t] * s[t + 1], along the first axis.

    Each pass doubles how far ahead the sums reach, so 1,000 steps take 10 passes.
    """
    reach = 1
    while reach < len(values):
        near, far = slice(-reach), slice(-reach, None)
        values = torch.cat([values[near] + factors[near] * values[reach:], values[far]])
        factors = torch.cat([factors[near] * factors[reach:], factors[far]])
        reach *= 2
    return values


class Rollout:
    """Up to `length` steps of every env, flat: row t * num_envs + e is step t of env e."""

    def __init__(self, spec: Spec, length: int) -> None:
        self.envs, size = spec.num_envs, length * spec.num_envs
        self.bytes = size * (2 * math.prod(spec.obs_shape) * spec.obs_dtype.itemsize + 64)
        check_fits(self.bytes, "algo.rollout_steps")
        self.steps = Transition(
            obs=torch.zeros(size, *spec.obs_shape, dtype=spec.obs_dtype),
            action=spec.zero_actions(size),
            reward=torch.zeros(size),
            next_obs=torch.zeros(size, *spec.obs_shape, dtype=spec.obs_dtype),
            discount=torch.zeros(size),
            end=torch.zeros(size, dtype=torch.bool),
        )
        self.count = torch.tensor(0)

    def add(self, step: Transition) -> None:
        rows = self.count + torch.arange(self.envs, device=self.count.device)
        for column, values in zip(self.steps, step, strict=True):
            column[rows] = values
        self.count.add_(self.envs)

    def cut_episodes(self) -> None:
        count = int(self.count)
        self.steps.end[max(count - self.envs, 0) : count] = True

    def first(self, size: int) -> Transition:
        """The first `size` rows, of which those from `count` on are padding."""
        return Transition(*(column[:size] for column in self.steps))

    def real(self, size: int) -> Tensor:
        return torch.arange(size, device=self.count.device) < self.count

    def mean(self, values: Tensor) -> Tensor:
        return torch.where(self.real(len(values)), values, 0).sum() / self.count

    def variance(self, values: Tensor) -> Tensor:
        return self.mean((values - self.mean(values)) ** 2)

    def sums_ahead(self, values: Tensor, decay: float = 1.0) -> Tensor:
        """Σ_k (γ decay)^k values[t + k], up to the end of the episode or of the rollout."""
        steps, real = self.first(len(values)), self.real(len(values))
        factors = (steps.discount * decay * ~steps.end).view(-1, self.envs)
        return discounted_sums(torch.where(real, values, 0).view(-1, self.envs), factors).flatten()

    def at_episode_start(self, values: Tensor) -> Tensor:
        """For each step, the value at the first stored step of its episode."""
        end = self.steps.end[: len(values)].view(-1, self.envs)
        starts = torch.cat([torch.ones_like(end[:1]), end[:-1]]).flip(0)
        backwards = values.view(-1, self.envs).flip(0)
        return discounted_sums(backwards * starts, (~starts).float()).flip(0).flatten()
