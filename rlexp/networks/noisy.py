"""Noisy layers with factorised noise (Fortunato et al., 2018): exploration that is learned."""

import torch
from torch import Tensor, nn

from rlexp.randomness import Random


class NoisyLinear(nn.Linear):
    noise: Tensor

    def __init__(self, inputs: int, outputs: int, sigma: float) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma * inputs**-0.5))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, sigma * inputs**-0.5))
        self.register_buffer("noise", torch.zeros(inputs + outputs))

    def forward(self, x: Tensor) -> Tensor:
        of_inputs, of_outputs = self.noise.split([self.in_features, self.out_features])
        weight = self.weight + self.weight_sigma * of_outputs[:, None] * of_inputs
        return nn.functional.linear(x, weight, self.bias + self.bias_sigma * of_outputs)


def make_noisy(network: nn.Module, sigma: float) -> None:
    """Swap each linear layer for a noisy one with the same mean weights."""
    for name, child in network.named_children():
        if type(child) is nn.Linear:
            noisy = NoisyLinear(child.in_features, child.out_features, sigma)
            noisy.load_state_dict(child.state_dict(), strict=False)
            setattr(network, name, noisy)
        else:
            make_noisy(child, sigma)


def draw_noise(network: nn.Module, random: Random | None) -> None:
    """New noise for each noisy layer; without `random`, none."""
    for layer in network.modules():
        if not isinstance(layer, NoisyLinear):
            continue
        if random is None:
            layer.noise.zero_()
        else:
            normal = random.normal(len(layer.noise))
            layer.noise.copy_(normal.sign() * normal.abs().sqrt())
