"""Running normalisation, whatever the units. The statistics are buffers, saved with the policy."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlexp.core.situation import like
from rlexp.core.spec import Spec

_CLIP = 10.0  # deviations
LARGEST_RETURN = 10.0  # of scaled rewards
_TINY = 1e-30  # only so that 0 / 0 is 0


class Normaliser(nn.Module):
    """Subtracts the mean and divides by the deviation of everything given to `update`."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    exempt: Tensor

    def __init__(self, shape: Sequence[int], flags: Sequence[bool] = ()) -> None:
        """`flags` marks the features that are only ever 0 or 1, which stay as they are."""
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(shape, dtype=torch.float64))
        self.register_buffer("exempt", torch.tensor(flags) if flags else torch.zeros(shape) > 0)

    def update(self, batch: Tensor) -> None:
        share = len(batch) / self.count.add_(len(batch))
        shift = share * (batch - self.mean).mean(0)
        old = self.variance + shift**2
        new = ((batch - self.mean.add_(shift)) ** 2).mean(0)
        self.variance.copy_((1 - share) * old + share * new)

    def forward(self, x: Tensor) -> Tensor:
        # A feature that only flickers in float32's last digit is constant.
        std = (self.variance + (1e-7 * self.mean) ** 2).sqrt() + _TINY
        normal = ((x - self.mean) / std).clamp(-_CLIP, _CLIP).float()
        return like(x, torch.where(self.exempt, x, normal))


class ImageScaler(nn.Module):
    """Maps the range that each channel has shown to 0-1, be it pixels or the codes of tiles."""

    low: Tensor
    high: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("low", torch.full((shape[0], 1, 1), 1 / _TINY))
        self.register_buffer("high", torch.full((shape[0], 1, 1), -1 / _TINY))

    def update(self, batch: Tensor) -> None:
        pixels = batch.float()
        self.low.clamp_(max=pixels.amin((0, 2, 3))[:, None, None])
        self.high.clamp_(min=pixels.amax((0, 2, 3))[:, None, None])

    def forward(self, x: Tensor) -> Tensor:
        scaled = (x.float() - self.low) * (1 / (self.high - self.low).clamp(min=_TINY))
        return like(x, scaled.clamp(0, 1))


class PartsNormaliser(nn.Module):
    """For a vector with pictures in it: scales each as an image, and normalises the rest."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.layout = spec.layout
        self.pictures = nn.ModuleList(map(ImageScaler, self.layout.shapes))
        flags = self.layout.split(torch.tensor([spec.flags], device="cpu"))[1][0].tolist()
        self.rest = Normaliser([len(flags)], flags) if flags else None

    def update(self, batch: Tensor) -> None:
        images, rest = self.layout.split(batch)
        for scaler, image in zip(self.pictures, images, strict=True):
            scaler.update(image)  # type: ignore[operator]
        if self.rest:
            self.rest.update(rest)

    def forward(self, x: Tensor) -> Tensor:
        images, rest = self.layout.split(x)
        scaled = [scaler(image) for scaler, image in zip(self.pictures, images, strict=True)]
        return like(x, self.layout.join(scaled, self.rest(rest) if self.rest else rest))


OBSERVATION_NORMALISERS = (Normaliser, ImageScaler, PartsNormaliser)


def observation_normaliser(spec: Spec) -> nn.Module:
    if spec.pictures:
        return PartsNormaliser(spec)
    return ImageScaler(spec.obs_shape) if spec.image else Normaliser(spec.obs_shape, spec.flags)


class RewardScaler(nn.Module):
    """Divides rewards by the deviation of their running discounted sum, or by more if that sum
    would then have passed `LARGEST_RETURN`. Nothing is clipped, so values keep their meaning."""

    running: Tensor
    largest: Tensor

    def __init__(self, num_envs: int, gamma: float) -> None:
        super().__init__()
        self.gamma, self.returns = gamma, Normaliser(())
        self.register_buffer("running", torch.zeros(num_envs))
        self.register_buffer("largest", torch.zeros(()))

    def update(self, reward: Tensor, end: Tensor) -> None:
        self.returns.update(self.running.mul_(self.gamma).add_(reward))
        self.largest.clamp_(min=self.running.abs().amax())
        self.running.mul_(~end)

    def unit(self) -> Tensor:
        """What a scaled reward of 1 is worth. It is 0 until a reward has come."""
        spread = self.returns.variance.sqrt().float() * (self.returns.count > 0)
        return spread.clamp(min=self.largest / LARGEST_RETURN)

    def forward(self, reward: Tensor) -> Tensor:
        return reward / self.unit().clamp(min=_TINY)
