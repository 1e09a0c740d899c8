"""Running normalisation. The statistics are buffers, so they are saved with the policy."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_CLIP = 10.0


class Normaliser(nn.Module):
    """Subtracts the mean and divides by the deviation of everything given to `update`."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(shape, dtype=torch.float64))

    def update(self, batch: Tensor) -> None:
        share = len(batch) / self.count.add_(len(batch))
        shift = share * (batch - self.mean).mean(0)
        old = self.variance + shift**2
        new = ((batch - self.mean.add_(shift)) ** 2).mean(0)
        self.variance.copy_(old + share * (new - old))

    def std(self) -> Tensor:
        # One sample has no spread: lean on a deviation of 1 until there are more.
        return (self.variance + 1 / (1 + self.count) ** 2 + 1e-8).sqrt()

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.std()).clamp(-_CLIP, _CLIP).float()


class RewardScaler(nn.Module):
    """Divides rewards by the deviation of their running discounted sum."""

    running: Tensor

    def __init__(self, num_envs: int, gamma: float) -> None:
        super().__init__()
        self.gamma, self.returns = gamma, Normaliser(())
        self.register_buffer("running", torch.zeros(num_envs))

    def update(self, reward: Tensor, end: Tensor) -> None:
        self.returns.update(self.running.mul_(self.gamma).add_(reward))
        self.running.mul_(~end)

    def forward(self, reward: Tensor) -> Tensor:
        return (reward / self.returns.std().float()).clamp(-_CLIP, _CLIP)
