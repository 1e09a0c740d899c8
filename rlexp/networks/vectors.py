"""A network's trainable weights as one vector, for algorithms that do linear algebra on them."""

import torch
from torch import Tensor, nn


def _trainable(network: nn.Module) -> list[nn.Parameter]:
    return [p for p in network.parameters() if p.requires_grad]


def flat_weights(network: nn.Module) -> Tensor:
    return torch.cat([p.detach().flatten() for p in _trainable(network)])


@torch.no_grad()
def set_flat_weights(network: nn.Module, weights: Tensor) -> None:
    parameters = _trainable(network)
    for p, piece in zip(parameters, weights.split([p.numel() for p in parameters]), strict=True):
        p.copy_(piece.view(p.shape))


def flat_gradient(scalar: Tensor, network: nn.Module, create_graph: bool = False) -> Tensor:
    gradients = torch.autograd.grad(
        scalar, _trainable(network), create_graph=create_graph, materialize_grads=True
    )
    return torch.cat([gradient.flatten() for gradient in gradients])
