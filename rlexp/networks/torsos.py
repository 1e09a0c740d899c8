"""A torso is any module built from an input shape that maps a batch to a batch of features."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod

from torch import nn

from rlexp.errors import UserError

Activation = Callable[[], nn.Module]


class MLP(nn.Sequential):
    def __init__(self, shape: Sequence[int], hidden: Sequence[int], activation: Activation) -> None:
        super().__init__(nn.Flatten())
        for inputs, outputs in pairwise([prod(shape), *hidden]):
            self.extend([nn.Linear(inputs, outputs), activation()])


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
