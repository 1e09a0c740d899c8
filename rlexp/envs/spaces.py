"""Translates between Gymnasium's spaces and the plain tensors that agents see."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlexp.errors import UserError

_MAX_CHANNELS = 32
_HUGE = 1e30  # float32's maximum is a common stand-in for infinity


def _channels_last(shape: tuple[int, ...]) -> bool:
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    if (first == middle) != (middle == last):  # a square picture tells, as in (10, 10, 12)
        return first == middle
    return last <= min(first, _MAX_CHANNELS)


def _sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[-3:-1] if _channels_last(shape) else shape[-2:]


def _is_image(space: spaces.Box) -> bool:
    """A fourth axis is a wrapper's stack of frames."""
    if len(space.shape) == 2:
        return space.dtype == np.uint8 and min(space.shape) >= 8 and space.high.max() == 255
    return len(space.shape) in (3, 4) and min(_sides(space.shape)) >= 5


def _has_byte_pixels(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box):
        return False
    return _is_image(space) and space.dtype == np.uint8 and space.high.max() == 255


def _divisors(space: spaces.Space) -> np.ndarray:
    """For each number of the flattened space: 255 for a pixel, else 1."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return np.concatenate([_divisors(part) for part in parts])
    return np.full(spaces.flatdim(space), 255 if _has_byte_pixels(space) else 1, np.float32)


class Observations:
    """Images become channel-first and keep their bytes. All else becomes a flat float vector."""

    def __init__(self, space: spaces.Space) -> None:
        self.shape: tuple[int, ...]
        self.dtype = torch.float32
        self.encode: Callable[[Any], Any]
        if isinstance(space, spaces.Box) and _is_image(space):
            self._set_up_image(space)
        elif not space.is_np_flattenable:
            raise UserError(f"Observations in {space} have no fixed size. Add a wrapper that pads.")
        else:
            self.shape, divisors = (spaces.flatdim(space),), _divisors(space)
            plain = isinstance(space, spaces.Box) and len(space.shape) == 1
            self.encode = np.asarray if plain else lambda obs: spaces.flatten(space, obs) / divisors

    def _set_up_image(self, space: spaces.Box) -> None:
        sides, channels_last = _sides(space.shape), _channels_last(space.shape)
        self.shape = shape = (space.low.size // math.prod(sides), *sides)
        reorder = partial(np.moveaxis, source=-1, destination=-3) if channels_last else np.asarray
        self.encode = lambda obs: reorder(obs).reshape(shape)
        if space.dtype == np.bool_ or (space.dtype == np.uint8 and space.high.max() == 1):
            self.dtype = torch.bool
        elif _has_byte_pixels(space):
            self.dtype = torch.uint8


class Actions:
    """An agent's action becomes a command, in tensor ops, and then the env's own action."""

    transient = ("space", "table", "radix", "low", "high", "offsets")

    def __init__(self, space: spaces.Space, grid: int | None) -> None:
        self.space: Any = space
        self.choices: tuple[int, ...] = ()
        self.size = math.prod(space.shape or ())
        self.bounded = True
        self.scalar = isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Box):
            self._set_up_box(space, grid)
        elif grid is not None:
            raise UserError(f"env.n_actions has no effect: {space} is discrete already. Drop it.")
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            starts = np.ravel(space.start)
            self._set_up_table([s + np.arange(n) for s, n in zip(starts, counts, strict=True)])
        elif isinstance(space, spaces.MultiBinary):
            self._set_up_table([np.arange(2)] * self.size)
        else:
            raise UserError(f"Actions in {space} aren't supported. Flatten them with a wrapper.")

    def _set_up_box(self, space: spaces.Box, grid: int | None) -> None:
        low, high = np.ravel(space.low).astype(float), np.ravel(space.high).astype(float)
        self.bounded = bool(np.abs([low, high]).max() < _HUGE)
        self.low, self.high = torch.from_numpy(low), torch.from_numpy(high)
        if grid is not None and not self.bounded:
            raise UserError(
                "An action grid needs bounded actions, and this env's are not. Use algo=ppo "
                "without env.n_actions, or give the env's action space finite bounds."
            )
        if grid is not None:
            self._set_up_table(list(np.linspace(low, high, grid, axis=1)))

    def _set_up_table(self, options: list[Any]) -> None:
        self.choices = tuple(len(values) for values in options)
        if (count := math.prod(self.choices)) >= 2**63:
            raise UserError(f"{self.size} action dimensions make {count:,} actions: too many.")
        self.table = torch.from_numpy(np.concatenate(options).astype(float))
        self.offsets = torch.from_numpy(np.cumsum([0, *self.choices[:-1]]))
        later = [math.prod(self.choices[i + 1 :]) for i in range(self.size)]
        self.radix = torch.from_numpy(np.array([later, self.choices]))

    def command(self, action: Tensor) -> Tensor:
        """(envs,) or (envs, size) to (envs, size), in the env's units."""
        if self.choices:
            return self.table[self.offsets + action[:, None] // self.radix[0] % self.radix[1]]
        if self.bounded:
            action = self.low + (action.double() + 1) / 2 * (self.high - self.low)
        return action.double().clamp(self.low, self.high)

    def to_env(self, command: list[float]) -> Any:
        if self.scalar:
            return int(command[0])
        values = command if self.space.dtype.kind == "f" else np.rint(command)
        return np.array(values, self.space.dtype).reshape(self.space.shape)
