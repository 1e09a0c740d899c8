"""A torso is any module built from an input shape that maps a batch to a batch of features."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod

import torch
from torch import Tensor, nn

from rlexp.core.pictures import Layout
from rlexp.errors import UserError

Activation = Callable[[], nn.Module]
LARGE_IMAGE = 36  # pixels a side: the least that NatureCNN can take
_REST_WIDTH = 64


class LayerNorm(nn.Module):
    """Gives each row's units, or each pixel's channels, a mean of 0 and a variance of 1."""

    def forward(self, x: Tensor) -> Tensor:
        axis = 1 if x.ndim == 4 else -1
        centred = x - x.mean(axis, keepdim=True)
        return centred * (centred.square().mean(axis, keepdim=True) + 1e-6).rsqrt()


class MLP(nn.Sequential):
    takes_one_hot = False  # then the first product only picks a column of the weights

    def __init__(self, shape: Sequence[int], hidden: Sequence[int], activation: Activation) -> None:
        super().__init__(nn.Flatten())
        for inputs, outputs in pairwise([prod(shape), *hidden]):
            self.extend([nn.Linear(inputs, outputs), activation()])

    def forward(self, x: Tensor) -> Tensor:
        if not self.takes_one_hot:
            return super().forward(x)
        _, first, *others = self
        x = first.weight.t()[x.argmax(1)] + first.bias  # type: ignore[operator]
        for layer in others:
            x = layer(x)
        return x


class ConvNet(nn.Sequential):
    filters: Sequence[tuple[int, int, int]]  # count, size, stride

    def __init__(self, shape: Sequence[int], hidden: Sequence[int], activation: Activation) -> None:
        super().__init__()
        if len(shape) != 3:
            raise UserError("A conv network needs images, and this env has none. Use network=mlp.")
        channels, *sides = shape
        for count, size, stride in self.filters:
            self.extend([nn.Conv2d(channels, count, size, stride), activation()])
            channels, sides = count, [(side - size) // stride + 1 for side in sides]
        if min(sides) < 1:
            raise UserError(
                f"Images of {shape[1]}x{shape[2]} are too small for this network. "
                "Use network=small_cnn or network=mlp."
            )
        self.extend(MLP([channels, *sides], hidden, activation))


class NatureCNN(ConvNet):
    filters = ((32, 8, 4), (64, 4, 2), (64, 3, 1))


class SmallCNN(ConvNet):
    filters = ((16, 3, 1),)


class Joined(nn.Module):
    """A conv network for each picture in a Dict or Tuple, a layer for the other parts, and then a
    layer over them all."""

    def __init__(
        self, kind: type[ConvNet], layout: Layout, hidden: Sequence[int], activation: Activation
    ) -> None:
        super().__init__()
        if not hidden:
            raise UserError("Joining an image with other parts takes a layer: set network.hidden.")
        self.layout, self.pictures = layout, nn.ModuleList()
        for shape in layout.shapes:
            is_too_small = kind is NatureCNN and min(shape[1:]) < LARGE_IMAGE
            self.pictures.append((SmallCNN if is_too_small else kind)(shape, hidden, activation))
        self.rest = MLP([layout.rest_size], [_REST_WIDTH], activation) if layout.rest_size else None
        width = len(self.pictures) * hidden[-1] + _REST_WIDTH * bool(layout.rest_size)
        self.both = MLP([width], hidden[-1:], activation)

    def forward(self, obs: Tensor) -> Tensor:
        images, rest = self.layout.split(obs)
        seen = [network(image) for network, image in zip(self.pictures, images, strict=True)]
        return self.both(torch.cat(seen if self.rest is None else [*seen, self.rest(rest)], 1))
