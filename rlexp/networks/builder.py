"""Builds the layers of a run's networks from its `network` settings."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rlexp.core.settings import Layers, Settings
from rlexp.errors import UserError

ACTIVATIONS = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "leaky_relu": nn.LeakyReLU,
    "silu": nn.SiLU,
}


class NetworkSettings(Settings):
    name: str = "mlp"
    torso: str = "rlexp.networks.torsos:MLP"
    hidden: Layers = [128]
    activation: Literal["relu", "tanh", "elu", "leaky_relu", "silu"] = "relu"
    init: Literal["default", "orthogonal", "normal"] = "default"
    kwargs: dict[str, Any] = {}


class Features(nn.Module):
    """A torso that is given floats, and whose output size is known."""

    def __init__(self, torso: nn.Module, shape: Sequence[int]) -> None:
        super().__init__()
        self.torso = torso.eval()
        with torch.no_grad():
            self.size: int = self(torch.zeros(2, *shape)).shape[1]
        torso.train()

    def forward(self, obs: Tensor) -> Tensor:
        # Always a new tensor: a torso that works in place must not change the stored observation.
        pixels = obs.dtype == torch.uint8
        return self.torso(obs / 255 if pixels else obs.to(torch.float32, copy=True)).flatten(1)


@dataclass(frozen=True)
class Builder:
    settings: NetworkSettings
    torso: type[nn.Module]

    def accepts(self, argument: str) -> bool:
        return argument in inspect.signature(self.torso).parameters

    def features(self, shape: Sequence[int], hidden: Sequence[int] | None = None) -> Features:
        offered = {
            "hidden": self.settings.hidden if hidden is None else hidden,
            "activation": ACTIVATIONS[self.settings.activation],
        }
        arguments = {name: value for name, value in offered.items() if self.accepts(name)}
        try:
            inspect.signature(self.torso).bind(shape, **arguments, **self.settings.kwargs)
        except TypeError as error:
            raise UserError(f"network.kwargs don't fit {self.settings.torso}: {error}.") from None
        torso = self.torso(shape, **arguments, **self.settings.kwargs)
        return Features(self._initialised(torso, gain=math.sqrt(2)), shape)

    def linear(self, inputs: int, outputs: int, gain: float = 1.0) -> nn.Module:
        return self._initialised(nn.Linear(inputs, outputs), gain)

    def _initialised(self, module: nn.Module, gain: float) -> nn.Module:
        for layer in module.modules():
            if not isinstance(layer, nn.Linear | nn.Conv2d):
                continue
            if self.settings.init == "normal":
                nn.init.normal_(layer.weight, std=0.1)
            elif self.settings.init == "orthogonal":
                nn.init.orthogonal_(layer.weight, gain)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        return module
