"""`env.hide`: which features of an observation the agent sees as 0."""

import re
from collections.abc import Sequence

import torch
from gymnasium import spaces
from torch import Tensor

from rlexp.envs.parts import Categories, Image, Numbers
from rlexp.errors import UserError, suggest


def hidden_features(parts: Sequence[Numbers], hide: Sequence[int | str]) -> Tensor:
    """Each entry names a part, as in `arm.speed`, or one number of it, as in `arm.speed.0`."""
    if isinstance(parts[0], Image):
        raise UserError("env.hide can't hide parts of an image. Use a wrapper for that.")
    hidden = [torch.zeros(spaces.flatdim(part.space), dtype=torch.bool) for part in parts]
    names = [".".join(map(str, part.keys)) for part in parts]
    for entry in map(str, hide):
        holder, _, index = entry.rpartition(".")
        if inside := [i for i, name in enumerate(names) if f"{name}.".startswith(f"{entry}.")]:
            for place in inside:
                hidden[place][:] = True
        elif holder in names and re.fullmatch(r"-?\d+", index):
            place = names.index(holder)
            _features_of(parts[place], hidden[place], int(index))[:] = True
        else:
            hint = suggest(entry, names) if names[0] else "Give positions, as in env.hide=[1,3]."
            raise UserError(f"env.hide: the observation has no part {entry}. {hint}")
    return torch.cat(hidden)


def _features_of(part: Numbers, features: Tensor, index: int) -> Tensor:
    """A category has a feature for each of its options."""
    is_one_hot = isinstance(part, Categories)
    numbers = features.split([*map(len, part.ranges)] if is_one_hot else 1)  # type: ignore[attr-defined]
    if not -len(numbers) <= index < len(numbers):
        raise UserError(
            f"env.hide: {part.name} has no position {index}. It has 0 to {len(numbers) - 1}."
        )
    return numbers[index]
