"""What torch's dispatcher knows of an ATen op."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor


def _kernel(op: Any, key: str) -> Callable[..., Any] | None:
    """Calling one that isn't there would crash."""
    name = op.name()
    if torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(
        name, key
    ):
        return partial(op._op_dk, getattr(torch.DispatchKey, key))
    return None


@cache
def as_shorthand(op: Any) -> Callable[..., Any] | None:
    """The op, if it only stands for others. Autograd spells those out, unless it is off."""
    return None if _kernel(op, "CPU") else _kernel(op, "CompositeImplicitAutograd")


@cache
def in_other_ops(op: Any) -> Callable[..., Any] | None:
    """Torch's version of the op for any device, which has to be written with other ops."""
    return _kernel(op, "CompositeExplicitAutograd")


def written_by(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    if op is torch.ops.aten.native_batch_norm.default:  # its schema leaves out its statistics
        return [tensor for tensor in args[3:5] if args[5] and tensor is not None]
    written: list[Any] = []
    for position, parameter in enumerate(op._schema.arguments if op._schema.is_mutable else ()):
        if parameter.alias_info and parameter.alias_info.is_write:
            value = args[position] if position < len(args) else kwargs.get(parameter.name)
            written += value if isinstance(value, list | tuple) else [value]
    return [tensor for tensor in written if tensor is not None]
