"""Turns an env's observations into the plain tensors that agents see, or says why it can't."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlexp.core.pictures import Picture
from rlexp.envs.hiding import hidden_features
from rlexp.envs.parts import (
    Categories,
    Flattened,
    Image,
    Misfit,
    Numbers,
    is_image,
    leaves,
    name_of,
)
from rlexp.errors import UserError


def _is_flattenable(space: spaces.Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # a package's own kind of space
        return False


def _part(keys: tuple, space: spaces.Space) -> Numbers:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Categories(keys, space)
    is_array = isinstance(space, spaces.Box | spaces.MultiBinary)
    return Numbers(keys, space) if is_array else Flattened(keys, space)


class Observations:
    """Images become channel-first and keep their bytes. All else becomes a flat float vector.

    `read` is Python, for one observation. `features` is tensor code, for a batch.
    """

    out_of_users_reach = True  # so capture needn't watch it
    transient = ("space",)

    def __init__(
        self, space: spaces.Space, origin: Sequence[float] = (), hide: Sequence[int | str] = ()
    ) -> None:
        """`origin` is subtracted from a vector while that still has all its digits."""
        self.space: Any = space
        self.shape: tuple[int, ...]
        self.dtype = torch.float32
        self.parts: list[Numbers] = []
        self.pictures: list[Picture] = []
        self.left_out: list[str] = []
        self.flags: list[bool] = []  # for each number of a vector: whether it is just 0 or 1
        if isinstance(space, spaces.Box) and is_image(space):
            self.parts.append(image := Image((), space))
            self.shape, self.dtype = image.seen_shape, image.dtype
        else:
            self._set_up_vector(space)
        if origin and (len(origin),) != self.shape:
            raise UserError(f"env.origin needs one number for each of {self.shape} features.")
        self.origin = torch.tensor(origin, dtype=torch.float64)
        self.hidden = hidden_features(self.parts, hide) if hide else None
        self.is_one_hot = isinstance(space, spaces.Discrete) and not (hide or any(origin))

    def _set_up_vector(self, space: spaces.Space) -> None:
        for keys, leaf in leaves(space):
            if _is_flattenable(leaf):
                self.parts.append(part := _part(keys, leaf))
                if isinstance(leaf, spaces.Box) and is_image(leaf):
                    image = Image(keys, leaf)
                    form = image.shape, image.channels_last, image.seen_shape, image.dtype
                    self.pictures.append(Picture(len(self.flags), *form))
                self.flags += [part.are_flags] * spaces.flatdim(leaf)
            elif keys and leaf.dtype is not None and leaf.dtype.kind == "U":
                self.left_out.append(name_of(keys))
            else:
                raise UserError(
                    f"Observations in {leaf} have no fixed size. Add a wrapper that pads."
                )
        if not self.flags:
            raise UserError(f"Observations in {space} hold no numbers to learn from.")
        self.shape = (len(self.flags),)

    def pick(self, obs: Any, part: Numbers) -> Any:
        value = obs
        try:
            for key in part.keys:
                value = value[key]
        except (LookupError, TypeError):
            raise Misfit("obs", self.space, obs, f"It has no {part.name}.") from None
        return value

    def read(self, obs: Any) -> list[np.ndarray]:
        """Each part of one observation, checked against its space."""
        return [part.read(self.pick(obs, part)) for part in self.parts]

    def features(self, batches: Sequence[Tensor]) -> Tensor:
        """From a batch of each part. A vector still has all its digits, so cast it to `dtype`."""
        seen = [part.features(batch) for part, batch in zip(self.parts, batches, strict=True)]
        joined = torch.cat(seen, 1) if len(seen) > 1 else seen[0]
        joined = joined - self.origin if len(self.origin) else joined
        return joined if self.hidden is None else joined.masked_fill(self.hidden, 0)

    def encode(self, obs: Any) -> np.ndarray:
        """The features of one observation."""
        read = zip(self.parts, self.read(obs), strict=True)
        batches = [torch.tensor(np.array([array]), dtype=part.dtype) for part, array in read]
        return self.features(batches)[0].numpy()
