"""Builds the layers of a run's networks from its `network` settings."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rlexp.core.pictures import Layout
from rlexp.core.settings import Layers, Settings, Width
from rlexp.core.state import State
from rlexp.core.user_code import is_users
from rlexp.errors import UserError
from rlexp.networks.recurrent import CELLS
from rlexp.networks.torsos import MLP, Activation, ConvNet, Joined, LayerNorm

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
    layer_norm: bool = False  # before each activation
    kwargs: dict[str, Any] = {}
    memory: Literal["gru", "lstm"] | None = None
    memory_size: Width = 64


@contextmanager
def evaluating(networks: Iterable[nn.Module]) -> Iterator[None]:
    """No gradients, no dropout, and no change to batch-norm statistics."""
    training = [module for network in networks for module in network.modules() if module.training]
    try:
        for module in training:
            vars(module)["training"] = False  # far quicker than Module.eval()
        with torch.no_grad():
            yield
    finally:
        for module in training:
            vars(module)["training"] = True


class Features(nn.Module):
    """A torso that is given floats, and whose output size is known."""

    def __init__(self, torso: nn.Module, shape: Sequence[int]) -> None:
        super().__init__()
        self.torso = torso
        with evaluating([torso]):
            self.size: int = self.seen(torch.zeros(2, *shape)).shape[1]

    def forward(self, obs: Tensor) -> Tensor:
        return self.seen(obs)

    def seen(self, obs: Tensor) -> Tensor:
        # Always a new tensor: a torso that works in place must not change the stored observation.
        pixels = obs.dtype == torch.uint8
        return self.torso(obs / 255 if pixels else obs.to(torch.float32, copy=True)).flatten(1)


class RecurrentFeatures(Features):
    """A torso, a memory, and layers that combine what is seen now with what is remembered."""

    def __init__(
        self, torso: nn.Module, shape: Sequence[int], builder: "Builder", after: Sequence[int]
    ) -> None:
        super().__init__(torso, shape)
        settings = builder.settings
        self.memory = CELLS[str(settings.memory)](self.size, settings.memory_size)
        sizes = [self.size + settings.memory_size, *after]
        self.combine = builder.initialised(MLP(sizes[:1], after, builder.activation))
        self.size = sizes[-1]

    def forward(self, obs: Tensor) -> Tensor:
        seen = self.seen(obs)
        return self.combine(torch.cat([seen, self.memory(seen, obs)], 1))


@dataclass(frozen=True)
class Builder:
    settings: NetworkSettings
    torso: type[nn.Module]
    layout: Layout | None = None  # if a conv torso is for the pictures within a vector

    def accepts(self, argument: str) -> bool:
        return argument in inspect.signature(self.torso).parameters

    @property
    def activation(self) -> Activation:
        plain = ACTIVATIONS[self.settings.activation]
        return (lambda: nn.Sequential(LayerNorm(), plain())) if self.settings.layer_norm else plain

    def features(self, shape: Sequence[int], hidden: Sequence[int] | None = None) -> Features:
        settings = self.settings
        if not settings.memory:
            return Features(self._torso(shape, hidden), shape)
        if self.torso is MLP:  # it learns faster with its layers after the memory than before it
            after = settings.hidden if hidden is None else hidden
            return RecurrentFeatures(self._torso(shape, []), shape, self, after)
        return RecurrentFeatures(self._torso(shape, hidden), shape, self, [settings.memory_size])

    def _torso(self, shape: Sequence[int], hidden: Sequence[int] | None = None) -> nn.Module:
        offered = {
            "hidden": self.settings.hidden if hidden is None else hidden,
            "activation": self.activation,
        }
        arguments = {name: value for name, value in offered.items() if self.accepts(name)}
        try:
            inspect.signature(self.torso).bind(shape, **arguments, **self.settings.kwargs)
        except TypeError as error:
            raise UserError(f"network.kwargs don't fit {self.settings.torso}: {error}.") from None
        if self.layout and issubclass(self.torso, ConvNet):
            torso: nn.Module = Joined(self.torso, self.layout, **arguments)  # type: ignore[arg-type]
        else:
            torso = self.torso(shape, **arguments, **self.settings.kwargs)
        # A user's torso keeps the weights that it gave itself: they may be pretrained.
        return torso if is_users(self.torso) else self.initialised(torso)

    def treats_rows_apart(self, shape: Sequence[int]) -> bool:
        """Whether a row's features depend on that row alone, and no row leaves a trace, as it
        would in batch norm. A new torso is tried out."""
        if not is_users(self.torso):
            return True
        with torch.random.fork_rng(devices=[]):
            features, rows = Features(self._torso(shape), shape), torch.randn(8, *shape)
            for parameter in features.parameters():  # a layer of zeros would hide the others
                parameter.data.add_(torch.randn_like(parameter), alpha=0.1)
            state = State(features, "torso")
            before = state.snapshot().copy()
            alone, among = features(rows[:3]), features(torch.cat([rows[:3], 9 + 9 * rows[3:]]))[:3]
            after = state.snapshot()
        unchanged = not after.changes and all(
            map(torch.equal, *(s.tensors.values() for s in (before, after)))
        )
        return unchanged and torch.allclose(alone, among, rtol=1e-4, atol=1e-5)

    def linear(self, inputs: int, outputs: int, gain: float = 1.0) -> nn.Module:
        return self.initialised(nn.Linear(inputs, outputs), gain)

    def initialised(self, module: nn.Module, gain: float = 2**0.5) -> nn.Module:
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
