"""Turns an env's observations into the plain arrays that agents see, or says why it can't."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlexp.errors import UserError

_MAX_CHANNELS = 32
Encoder = Callable[[Any], np.ndarray]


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


def _is_image(space: spaces.Box) -> bool:
    """A fourth axis is a wrapper's stack of frames."""
    if len(space.shape) == 2:
        return space.dtype == np.uint8 and min(space.shape) >= 8 and space.high.max() == 255
    return len(space.shape) in (3, 4) and min(_sides(space.shape)) >= 5


def _has_byte_pixels(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box):
        return False
    return _is_image(space) and space.dtype == np.uint8 and space.high.max() == 255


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


def _one_hot(name: str, space: Any) -> Encoder:
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    places = list(
        zip(np.ravel(space.start).tolist(), counts, np.cumsum([0, *counts]).tolist(), strict=False)
    )

    def encode(value: Any) -> np.ndarray:
        encoded = np.zeros(sum(counts), np.float32)
        numbers = _as_declared(name, space, value).ravel().tolist()
        for number, (start, count, offset) in zip(numbers, places, strict=True):
            if number not in range(start, start + count):
                fix = f"It must be a whole number from {start} to {start + count - 1}."
                raise Misfit(name, space, number, fix)
            encoded[offset + int(number) - start] = 1
        return encoded

    return encode


def _parts(space: Any, keys: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*keys, key))
    else:
        yield keys, space


def _name(keys: tuple) -> str:
    return "obs" + "".join(f"[{key!r}]" for key in keys)


def _is_flattenable(space: spaces.Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # a package's own kind of space
        return False


def _flat_encoder(name: str, space: Any) -> Encoder:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _one_hot(name, space)
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return lambda value: np.asarray(spaces.flatten(space, value))
    divisor = np.float32(255 if _has_byte_pixels(space) else 1)
    return lambda value: _as_declared(name, space, value).ravel() / divisor


class Observations:
    """Images become channel-first and keep their bytes. All else becomes a flat float vector."""

    def __init__(self, space: spaces.Space, origin: Sequence[float] = ()) -> None:
        """`origin` is subtracted from a vector while that still has all its digits."""
        self.space: Any = space
        self.shape: tuple[int, ...]
        self.dtype = torch.float32
        self.left_out: list[str] = []
        self.flags: list[bool] = []  # for each number of a vector: whether it is just 0 or 1
        self.encode: Encoder
        if isinstance(space, spaces.Box) and _is_image(space):
            self._set_up_image(space)
        else:
            self._set_up_vector(space)
        if origin:
            if (len(origin),) != self.shape:
                raise UserError(f"env.origin needs one number for each of {self.shape} features.")
            encode, shift = self.encode, np.array(origin)
            self.encode = lambda obs: encode(obs) - shift

    def _set_up_vector(self, space: spaces.Space) -> None:
        self.parts = []
        for keys, part in _parts(space):
            if _is_flattenable(part):
                self.parts.append((keys, _flat_encoder(_name(keys), part)))
                is_flag = isinstance(
                    part, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
                )
                self.flags += [is_flag] * spaces.flatdim(part)
            elif keys and part.dtype is not None and part.dtype.kind == "U":
                self.left_out.append(_name(keys))
            else:
                raise UserError(
                    f"Observations in {part} have no fixed size. Add a wrapper that pads."
                )
        if not self.flags:
            raise UserError(f"Observations in {space} hold no numbers to learn from.")
        self.shape = (len(self.flags),)
        is_plain = isinstance(space, spaces.Box) and len(space.shape) == 1
        self.encode = self._encode_vector if is_plain else self._encode_parts

    def _encode_vector(self, obs: Any) -> np.ndarray:
        if type(obs) is np.ndarray and obs.shape == self.shape:  # the usual case, quickly
            return obs
        return _as_declared("obs", self.space, obs)

    def _encode_parts(self, obs: Any) -> np.ndarray:
        encoded = []
        for keys, encode in self.parts:
            value = obs
            try:
                for key in keys:
                    value = value[key]
            except (LookupError, TypeError):
                raise Misfit("obs", self.space, obs, f"It has no {_name(keys)}.") from None
            encoded.append(encode(value))
        return encoded[0] if len(encoded) == 1 else np.concatenate(encoded)

    def _set_up_image(self, space: spaces.Box) -> None:
        sides, self.channels_last = _sides(space.shape), _channels_last(space.shape)
        self.shape = (space.low.size // math.prod(sides), *sides)
        self.encode, self.highest = self._encode_image, 0
        if space.dtype == np.bool_ or (space.dtype == np.uint8 and space.high.max() == 1):
            self.dtype, self.highest = torch.bool, 1
        elif _has_byte_pixels(space):
            self.dtype, self.highest = torch.uint8, 255

    def _encode_image(self, obs: Any) -> np.ndarray:
        image = _as_declared("obs", self.space, obs)
        always_fits = image.dtype == np.bool_ or (image.dtype == np.uint8 and self.highest == 255)
        if (
            self.highest
            and not always_fits
            and (image != image.clip(0, self.highest).round()).any()
        ):
            fix = f"Return whole numbers from 0 to {self.highest}, or declare a Box of float32."
            raise Misfit("obs", self.space, image, fix)
        return (np.moveaxis(image, -1, -3) if self.channels_last else image).reshape(self.shape)
