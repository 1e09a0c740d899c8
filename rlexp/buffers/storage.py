"""Memory for buffers."""

import math

import numpy as np
import torch
from torch import Tensor

from rlexp.core.machine import total_memory
from rlexp.core.spec import Spec
from rlexp.core.transition import BASIC
from rlexp.errors import TooLarge

_SMALL = 2**29  # bytes; larger arrays stay on the host when training on a GPU


def allocate(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Zeros. On the host, they take up memory only once they are written to."""
    on_host = torch.get_default_device().type == "cpu"
    if on_host or math.prod(shape) * dtype.itemsize > _SMALL:
        return torch.from_numpy(np.zeros(shape, str(dtype).removeprefix("torch.")))
    return torch.zeros(shape, dtype=dtype)


def read(array: Tensor, rows: Tensor) -> Tensor:
    return array[rows.to(array.device)].to(rows.device)


def write(array: Tensor, rows: Tensor, values: Tensor) -> None:
    array[rows.to(array.device)] = values.to(array.device)


def check_fits(size: int, setting: str) -> None:
    memory = total_memory()
    if size > memory:
        raise TooLarge(
            f"The buffer needs {size / 1e9:,.1f} GB and this machine has {memory / 1e9:,.1f} GB. "
            f"Lower {setting}."
        )


def room_for_masks(spec: Spec, size: int) -> dict[str, Tensor]:
    """A row that is still empty allows every action."""
    names = ("mask", "next_mask") if spec.masked else ()
    return {name: torch.ones(size, sum(spec.choices), dtype=torch.bool) for name in names}


def make_room(extras: dict[str, Tensor], columns: dict[str, Tensor], size: int) -> None:
    """Give a buffer's `extras` room for each of these columns that it hasn't seen before."""
    for name, values in columns.items():
        if name not in BASIC and name not in extras:
            extras[name] = values.new_zeros(size, *values.shape[1:])
