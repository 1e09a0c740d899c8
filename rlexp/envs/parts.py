"""The parts of an observation: how each is read from an env, and what an agent sees of it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

_MAX_CHANNELS = 32


class Misfit(ValueError):
    """An observation that would be misread."""

    def __init__(self, name: str, space: spaces.Space, value: Any, fix: str) -> None:
        came = repr(value)[:80]
        if isinstance(value, np.ndarray):
            came = f"an array of {value.dtype} with shape {value.shape}"
            if value.size and value.dtype.kind in "iuf":
                came += f" and values from {value.min():g} to {value.max():g}"
        declared = " ".join(str(space).split())[:120]
        super().__init__(f"{name} is declared as {declared}, but the env returned {came}. {fix}")


def _channels_last(shape: tuple[int, ...]) -> bool:
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    if (first == middle) != (middle == last):  # a square picture tells, as in (10, 10, 12)
        return first == middle
    return last <= min(first, _MAX_CHANNELS)


def _sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[-3:-1] if _channels_last(shape) else shape[-2:]


def is_image(space: spaces.Box) -> bool:
    """A fourth axis is a wrapper's stack of frames."""
    if len(space.shape) == 2:
        return space.dtype == np.uint8 and min(space.shape) >= 8 and space.high.max() == 255
    return len(space.shape) in (3, 4) and min(_sides(space.shape)) >= 5


def _has_byte_pixels(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box):
        return False
    return is_image(space) and space.dtype == np.uint8 and space.high.max() == 255


def _as_declared(name: str, space: Any, value: Any) -> np.ndarray:
    """Axes of length 1 may be missing or spare: that can mean only one thing."""
    try:
        array = np.asarray(value)
    except ValueError:  # a ragged list
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise Misfit(name, space, value, "Return numbers, as a NumPy array.")
    if array.shape == space.shape:
        return array
    if array.squeeze().shape != tuple(side for side in space.shape if side != 1):
        wanted = f"the shape {space.shape}" if space.shape else "one number"
        fix = f"Return {wanted}, or declare a Box of shape {array.shape}."
        raise Misfit(name, space, array if array.ndim else value, fix)
    return array.reshape(space.shape)


def leaves(space: Any, keys: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """Each space inside Dicts and Tuples, with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*keys, key))
    else:
        yield keys, space


def name_of(keys: tuple) -> str:
    return "obs" + "".join(f"[{key!r}]" for key in keys)


class Numbers:
    """A Box or a MultiBinary, flattened."""

    out_of_users_reach = True  # so capture needn't watch it
    transient = ("space",)
    dtype = torch.float64  # of what `read` gives

    def __init__(self, keys: tuple, space: Any) -> None:
        self.keys, self.name, self.space = keys, name_of(keys), space
        self.shape: tuple[int, ...] = space.shape
        self.are_flags = isinstance(space, spaces.MultiBinary)
        self.is_in_bytes = _has_byte_pixels(space)

    def read(self, value: Any) -> np.ndarray:
        """The env's own value, checked."""
        if type(value) is np.ndarray and value.shape == self.shape:  # the usual case, quickly
            return value
        return _as_declared(self.name, self.space, value)

    def features(self, values: Tensor) -> Tensor:
        """What an agent sees of a batch of those."""
        flat = values.reshape(values.shape[0], -1).double()
        return flat / 255 if self.is_in_bytes else flat

    def fits(self, values: Tensor) -> Tensor | bool:
        """Whether `read` would accept each row, for an env that never leaves torch."""
        return True


class Flattened(Numbers):
    """Any other space that Gymnasium can flatten."""

    def __init__(self, keys: tuple, space: Any) -> None:
        super().__init__(keys, space)
        self.shape = (spaces.flatdim(space),)

    def read(self, value: Any) -> np.ndarray:
        return np.asarray(spaces.flatten(self.space, value))


class Categories(Numbers):
    """A Discrete or a MultiDiscrete, one-hot."""

    def __init__(self, keys: tuple, space: Any) -> None:
        super().__init__(keys, space)
        self.are_flags = True
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        starts = np.ravel(space.start).tolist()
        self.ranges = [range(s, s + count) for s, count in zip(starts, counts, strict=True)]
        self.columns = torch.tensor([i for i, options in enumerate(self.ranges) for _ in options])
        self.options = torch.tensor([option for options in self.ranges for option in options])

    def read(self, value: Any) -> np.ndarray:
        if not self.shape and type(value) is int and value in self.ranges[0]:  # the usual case
            return np.array(value)
        array = _as_declared(self.name, self.space, value)
        for number, options in zip(array.ravel().tolist(), self.ranges, strict=True):
            if number not in options:
                fix = f"It must be a whole number from {options[0]} to {options[-1]}."
                raise Misfit(self.name, self.space, number, fix)
        return array

    def features(self, values: Tensor) -> Tensor:
        flat = values.reshape(values.shape[0], -1)
        return ((flat[:, self.columns] if len(self.ranges) > 1 else flat) == self.options).float()

    def fits(self, values: Tensor) -> Tensor:
        flat = values.reshape(values.shape[0], -1).unbind(1)
        inside = [
            (x >= options.start) & (x < options.stop) & (x == x.long())
            for x, options in zip(flat, self.ranges, strict=True)
        ]
        return torch.stack(inside).all()


class Image(Numbers):
    """Channel-first, and in bytes or bits if it was declared so."""

    def __init__(self, keys: tuple, space: Any) -> None:
        super().__init__(keys, space)
        sides, self.channels_last = _sides(space.shape), _channels_last(space.shape)
        self.seen_shape = (space.low.size // math.prod(sides), *sides)
        self.dtype, self.highest = torch.float32, 0
        if space.dtype == np.bool_ or (space.dtype == np.uint8 and space.high.max() == 1):
            self.dtype, self.highest = torch.bool, 1
        elif self.is_in_bytes:
            self.dtype, self.highest = torch.uint8, 255

    def read(self, value: Any) -> np.ndarray:
        image = _as_declared(self.name, self.space, value)
        always_fits = image.dtype == np.bool_ or (image.dtype == np.uint8 and self.highest == 255)
        if (
            self.highest
            and not always_fits
            and (image != image.clip(0, self.highest).round()).any()
        ):
            fix = f"Return whole numbers from 0 to {self.highest}, or declare a Box of float32."
            raise Misfit(self.name, self.space, image, fix)
        return image

    def features(self, values: Tensor) -> Tensor:
        channels_first = values.movedim(-1, -3) if self.channels_last else values
        return channels_first.reshape(values.shape[0], *self.seen_shape).to(self.dtype)

    def fits(self, values: Tensor) -> Tensor | bool:
        if not self.highest or values.dtype in (torch.bool, self.dtype):
            return True
        return (values == values.clamp(0, self.highest).long()).all()
