"""What a Q-network's output means, and its loss: one number, or a distribution of returns."""

from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import huber_loss

from rlexp.core.settings import Needs, Number, PositiveCount, Settings

SCALAR = Needs("algo.distribution=none", lambda s, _: s.distribution == "none")
DISTRIBUTION = Needs("an algo.distribution", lambda s, _: s.distribution != "none")
CATEGORICAL = Needs("algo.distribution=categorical", lambda s, _: s.distribution == "categorical")


class QLossSettings(Settings):
    distribution: Literal["none", "categorical", "quantile"] = "none"
    loss: Annotated[Literal["squared", "huber"], SCALAR] = "squared"
    atoms: Annotated[PositiveCount, Field(ge=2, le=1_000), DISTRIBUTION] = 51
    v_min: Annotated[Number, CATEGORICAL] = -10.0
    v_max: Annotated[Number, CATEGORICAL] = 10.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.v_min >= self.v_max:
            raise ValueError("algo.v_min must be below algo.v_max")
        return self


class Expected:
    """The output is Q itself."""

    atoms: tuple[int, ...] = ()

    def __init__(self, settings: QLossSettings) -> None:
        self.huber = settings.loss == "huber"

    def mean(self, output: Tensor) -> Tensor:
        return output

    def smaller(self, first: Tensor, second: Tensor) -> Tensor:
        lower = self.mean(first) <= self.mean(second)
        return torch.where(lower[:, None] if self.atoms else lower, first, second)

    def target(self, reward: Tensor, discount: Tensor, next_output: Tensor) -> Tensor:
        return reward + discount * next_output

    def loss(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Each transition's loss, and the error that sets its priority."""
        error = output - target
        return huber_loss(output, target, reduction="none") if self.huber else error**2, error.abs()


class FixedGrid(Expected):
    """C51 (Bellemare et al., 2017): logits over a fixed grid of returns."""

    def __init__(self, settings: QLossSettings) -> None:
        self.atoms, self.low, self.high = (settings.atoms,), settings.v_min, settings.v_max
        self.support = torch.linspace(self.low, self.high, settings.atoms)
        self.spacing = (self.high - self.low) / (settings.atoms - 1)

    def mean(self, output: Tensor) -> Tensor:
        return (output.softmax(-1) * self.support).sum(-1)

    def target(self, reward: Tensor, discount: Tensor, next_output: Tensor) -> Tensor:
        """Equation 7: each moved atom splits its probability between its two neighbours."""
        moved = (reward[:, None] + discount[:, None] * self.support).clamp(self.low, self.high)
        closeness = 1 - (moved[:, :, None] - self.support).abs() * (1 / self.spacing)
        return (closeness.clamp(min=0) * next_output.softmax(-1)[:, :, None]).sum(1)

    def loss(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        cross_entropy = -(target * output.log_softmax(-1)).sum(-1)
        target_entropy = -(target * (target + 1e-12).log()).sum(-1)
        return cross_entropy, (cross_entropy - target_entropy).clamp(min=0)  # the KL divergence


class Quantiles(Expected):
    """QR-DQN (Dabney et al., 2018): the returns at evenly spaced quantiles."""

    def __init__(self, settings: QLossSettings) -> None:
        self.atoms = (settings.atoms,)
        self.levels = (torch.arange(settings.atoms) + 0.5) / settings.atoms

    def mean(self, output: Tensor) -> Tensor:
        return output.mean(-1)

    def target(self, reward: Tensor, discount: Tensor, next_output: Tensor) -> Tensor:
        return reward[:, None] + discount[:, None] * next_output

    def loss(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The quantile Huber loss, κ = 1: a sum over our quantiles, a mean over the target's."""
        ours, theirs = torch.broadcast_tensors(output[:, None, :], target[:, :, None])
        tilt = torch.where(theirs < ours, 1 - self.levels, self.levels)
        loss = (tilt * huber_loss(ours, theirs, reduction="none")).sum((1, 2)) / target.shape[1]
        return loss, loss


def q_representation(settings: QLossSettings) -> Expected:
    kinds = {"none": Expected, "categorical": FixedGrid, "quantile": Quantiles}
    return kinds[settings.distribution](settings)
