"""Adam, with all its state in tensors, so that its step can be replayed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class Adam:
    """Kingma and Ba's Algorithm 1, on whichever parameters `network` has at each step.

    As in torch.optim, one that is frozen, or that the loss doesn't use, sits the step out.
    """

    only_learns = True

    def __init__(
        self,
        network: nn.Module,
        lr: float | Callable[[], float | Tensor],
        max_grad_norm: float | None = None,
        eps: float = 1e-8,
    ) -> None:
        self.network, self.lr, self.max_grad_norm, self.eps = network, lr, max_grad_norm, eps
        parameters = list(network.parameters())
        self.sizes = [p.numel() for p in parameters]
        self.steps = torch.zeros((), dtype=torch.float64)
        self.missed = torch.zeros(len(parameters), dtype=torch.float64)  # steps, by each parameter
        self.mean = torch.zeros(sum(self.sizes))
        self.square = torch.zeros(sum(self.sizes))

    def reset(self) -> None:
        """Forget the past gradients."""
        for tensor in (self.steps, self.missed, self.mean, self.square):
            tensor.zero_()

    def minimise(self, loss: Tensor) -> None:
        """One step down the gradient of `loss`."""
        parameters = list(self.network.parameters())
        if [p.numel() for p in parameters] != self.sizes:  # the network has been rebuilt
            vars(self).update(vars(Adam(self.network, self.lr, self.max_grad_norm, self.eps)))
        gradients = self._clipped(gradients_of(loss, parameters))
        with torch.no_grad():
            steps = self.steps.add_(1) - self.missed
            lr = self.lr() if callable(self.lr) else self.lr
            step_sizes = (lr / (1 - 0.9**steps)).float()
            corrections = (1 - 0.999**steps).rsqrt().float()
            means, squares = self.mean.split(self.sizes), self.square.split(self.sizes)
            for i, (p, gradient) in enumerate(zip(parameters, gradients, strict=True)):
                if gradient is None:
                    self.missed[i].add_(1)
                    continue
                mean = means[i].view(p.shape).lerp_(gradient, 1 - 0.9)
                square = squares[i].view(p.shape).lerp_(gradient * gradient, 1 - 0.999)
                p.sub_(step_sizes[i] * mean / (square.sqrt() * corrections[i] + self.eps))

    def _clipped(self, gradients: list[Tensor | None]) -> list[Tensor | None]:
        if self.max_grad_norm is None or all(g is None for g in gradients):
            return gradients
        norm = torch.stack([g.square().sum() for g in gradients if g is not None]).sum().sqrt()
        factor = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        return [None if g is None else g * factor for g in gradients]


def gradients_of(loss: Tensor, parameters: list[nn.Parameter]) -> list[Tensor | None]:
    """None for each parameter that is frozen or unused."""
    trainable = [p for p in parameters if p.requires_grad]
    found = iter(torch.autograd.grad(loss, trainable, allow_unused=True) if trainable else ())
    gradients = [next(found) if p.requires_grad else None for p in parameters]
    if trainable and all(gradient is None for gradient in gradients):
        raise ValueError("This loss doesn't depend on the network that this optimiser trains.")
    return [g if g is None else g.to_dense().float() for g in gradients]
