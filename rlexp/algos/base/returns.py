"""Sums along the episodes of a rollout, in which row t * envs + e is step t of env e."""

import torch
from torch import Tensor

from rlexp.core.transition import Transition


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


def sums_ahead(rollout: Transition, envs: int, values: Tensor, decay: float = 1.0) -> Tensor:
    """Σ_k (γ decay)^k values[t + k], up to the end of the episode or of the rollout."""
    values = values if rollout.real is None else torch.where(rollout.real, values, 0)
    factors = rollout.discount * decay * ~rollout.end
    return discounted_sums(values.reshape(-1, envs), factors.view(-1, envs)).flatten()


def at_episode_start(rollout: Transition, envs: int, values: Tensor) -> Tensor:
    """For each step, the value at the first stored step of its episode."""
    end = rollout.end.view(-1, envs)
    starts = torch.cat([torch.ones_like(end[:1]), end[:-1]]).flip(0)
    backwards = values.view(-1, envs).flip(0)
    return discounted_sums(backwards * starts, (~starts).float()).flip(0).flatten()
