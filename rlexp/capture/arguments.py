"""The arguments and the result of a captured call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlexp.capture.ir import Unsupported


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """`value`, with `function` applied to each tensor in it, those in a tensor's attributes too."""
    if isinstance(value, Tensor):
        mapped, attributes = function(value), map_tensors(function, vars(value))
        if isinstance(mapped, Tensor):
            vars(mapped).update(attributes)
        return (mapped, attributes) if attributes and not isinstance(mapped, Tensor) else mapped
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [map_tensors(function, item) for item in value])
    if value is None or isinstance(value, int | float | str):
        return value
    raise Unsupported(f"it takes or returns a {type(value).__name__}")


def signature(arguments: tuple[Any, ...]) -> tuple[str, list[Tensor]]:
    """Text that is the same for calls that can share a recording, and the tensors to work on."""
    tensors: list[Tensor] = []
    storages: dict[int, int] = {}

    def layout(tensor: Tensor) -> Any:
        if tensor.requires_grad:
            raise Unsupported("it is given a tensor that has a gradient")
        tensors.append(tensor)
        storage = tensor.untyped_storage()
        number = storages.setdefault(storage._cdata, len(storages))
        place = tensor.storage_offset(), tensor.stride(), storage.nbytes()
        return number, tensor.dtype, *tensor.shape, place

    return repr(map_tensors(layout, arguments)), tensors


def fresh_copy(result: Any) -> Any:
    return map_tensors(torch.clone, result)
