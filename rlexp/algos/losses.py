"""The losses, as pure functions. Each gives one value for each step of a batch.

They check their shapes, because (batch,) against (batch, 1) broadcasts without a word.
"""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss


def require_same_shape(axes: int, **tensors: Tensor) -> None:
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    if len(set(shapes.values())) > 1 or any(len(shape) != axes for shape in shapes.values()):
        wanted = "(batch,)" if axes == 1 else "(batch, atoms)"
        raise ValueError(f"These must all have the shape {wanted}: {shapes}.")


def squared_error(estimate: Tensor, target: Tensor) -> Tensor:
    require_same_shape(1, estimate=estimate, target=target)
    return (estimate - target.detach()) ** 2


def huber_error(estimate: Tensor, target: Tensor) -> Tensor:
    """Half the squared error up to an error of 1, and a straight line beyond."""
    require_same_shape(1, estimate=estimate, target=target)
    return huber_loss(estimate, target.detach(), reduction="none")


def cross_entropy(logits: Tensor, probabilities: Tensor) -> Tensor:
    require_same_shape(2, logits=logits, probabilities=probabilities)
    return -(probabilities * logits.log_softmax(1)).sum(1)


def quantile_error(quantiles: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
    """The quantile Huber loss, κ = 1: a sum over our quantiles, a mean over the targets."""
    require_same_shape(2, quantiles=quantiles, targets=targets)
    ours, theirs = torch.broadcast_tensors(quantiles[:, None, :], targets[:, :, None])
    tilt = torch.where(theirs < ours, 1 - levels, levels)
    return (tilt * huber_loss(ours, theirs, reduction="none")).sum((1, 2)) / targets.shape[1]
