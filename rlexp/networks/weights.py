"""A network's weights as one vector, and the two things that move them: Adam and target copies."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class Weights:
    """Makes the trainable parameters of `network` views into `vector`."""

    transient = ("vector", "parameters")  # the network saves these, under their own names

    def __init__(self, network: nn.Module) -> None:
        self.parameters = [p for p in network.parameters() if p.requires_grad]
        # With its output axis last in memory, a weight needs no transposing in a forward pass.
        layers = [m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv2d)]
        movable = {id(p) for layer in layers for p in layer.parameters(recurse=False)}
        self.last_axes = [0 if id(p) in movable else -1 for p in self.parameters]
        self.vector = self._flatten([p.detach() for p in self.parameters])
        pieces = self.vector.split([p.numel() for p in self.parameters])
        for p, axis, piece in zip(self.parameters, self.last_axes, pieces, strict=True):
            p.data = piece.view(p.movedim(axis, -1).shape).movedim(-1, axis)

    def _flatten(self, tensors: list[Tensor] | tuple[Tensor, ...]) -> Tensor:
        pairs = zip(tensors, self.last_axes, strict=True)
        return torch.cat([tensor.movedim(axis, -1).reshape(-1) for tensor, axis in pairs])

    def gradient(self, scalar: Tensor, create_graph: bool = False) -> Tensor:
        return self._flatten(
            torch.autograd.grad(
                scalar, self.parameters, create_graph=create_graph, materialize_grads=True
            )
        )


class Adam:
    """Kingma and Ba's Algorithm 1. Unlike torch.optim's, its step count is a tensor."""

    def __init__(
        self,
        network: nn.Module,
        lr: Callable[[], float | Tensor],
        max_grad_norm: float | None = None,
        eps: float = 1e-8,
    ) -> None:
        self.weights = Weights(network)
        self.lr, self.max_grad_norm, self.eps = lr, max_grad_norm, eps
        self.steps = torch.zeros((), dtype=torch.float64)
        self.mean = torch.zeros_like(self.weights.vector)
        self.square = torch.zeros_like(self.weights.vector)

    def minimise(self, loss: Tensor) -> None:
        """One step down the gradient of `loss`."""
        gradient = self.weights.gradient(loss)
        if self.max_grad_norm is not None:
            norm = gradient.square().sum().sqrt()
            gradient = gradient * (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        self.steps.add_(1)
        step_size = (self.lr() / (1 - 0.9**self.steps)).float()
        correction = (1 - 0.999**self.steps).rsqrt().float()
        self.mean.lerp_(gradient, 1 - 0.9)
        self.square.lerp_(gradient * gradient, 1 - 0.999)
        self.weights.vector.sub_(
            step_size * self.mean / (self.square.sqrt() * correction + self.eps)
        )


class Target:
    """A copy of the network that `optimiser` trains. It starts equal and moves on `follow`."""

    transient = ("source", "source_weights")

    def __init__(self, network: nn.Module, optimiser: Adam) -> None:
        self.source, self.source_weights = network, optimiser.weights
        self.network: Any = copy.deepcopy(network).eval()
        self.weights = Weights(self.network)

    def follow(self, tau: float) -> None:
        """θ⁻ ← τ θ + (1 - τ) θ⁻."""
        self.weights.vector.lerp_(self.source_weights.vector, tau)
        for own, source in zip(_untrained(self.network), _untrained(self.source), strict=True):
            own.copy_(source)


def _untrained(network: nn.Module) -> list[Tensor]:
    return [*network.buffers(), *(p for p in network.parameters() if not p.requires_grad)]
