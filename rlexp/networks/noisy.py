"""Noisy layers with factorised noise (Fortunato et al., 2018): exploration that is learned."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from rlexp.core.randomness import Random


class NoisyLinear(nn.Linear):
    noise: Tensor

    def __init__(self, plain: nn.Linear, sigma: float) -> None:
        """It takes over `plain`'s own parameters as its means, so tied weights stay tied."""
        inputs, outputs = plain.in_features, plain.out_features
        super().__init__(inputs, outputs, bias=False)
        self.weight, self.bias = plain.weight, plain.bias
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), sigma * inputs**-0.5))
        if self.bias is not None:
            self.bias_sigma = nn.Parameter(torch.full((outputs,), sigma * inputs**-0.5))
        self.register_buffer("noise", torch.zeros(inputs + outputs))

    def forward(self, x: Tensor) -> Tensor:
        of_inputs, of_outputs = self.noise.split([self.in_features, self.out_features])
        weight = self.weight + self.weight_sigma * of_outputs[:, None] * of_inputs
        bias = None if self.bias is None else self.bias + self.bias_sigma * of_outputs
        return nn.functional.linear(x, weight, bias)


def make_noisy(network: nn.Module, sigma: float) -> nn.Module:
    """Swap each trainable linear layer for a noisy one."""
    for name, child in network.named_children():
        if type(child) is nn.Linear and child.weight.requires_grad:
            setattr(network, name, NoisyLinear(child, sigma))
        else:
            make_noisy(child, sigma)
    return network


@contextmanager
def noise_from(random: Random, *networks: nn.Module) -> Iterator[None]:
    """Each noisy layer has new noise for a while. At all other times it has none."""
    layers = [m for network in networks for m in network.modules() if isinstance(m, NoisyLinear)]
    for layer in layers:
        normal = random.normal(len(layer.noise))
        layer.noise.copy_(normal.sign() * normal.abs().sqrt())
    yield
    for layer in layers:
        layer.noise.zero_()
