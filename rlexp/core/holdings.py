"""Finds what an object holds, however deep. The paths are the names in a checkpoint."""

import enum
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlexp.core.user_code import is_users

_MODULE_MACHINERY = vars(nn.Module()).keys() - {"training"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
PLAIN = (bool, int, float, str, bytes, type(None), np.generic, enum.Enum)
Skip = Callable[[Any], bool]


def attributes(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and those in its `__slots__`."""
    slots = (
        name
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType) and not name.startswith("__")
    )
    found = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return found | getattr(value, "__dict__", {})


def bound_to(function: Any) -> dict[str, Any]:
    """What a function, method or `partial` brings along with it."""
    if isinstance(function, MethodType):
        return {"self": function.__self__, "function": function.__func__}
    if isinstance(function, partial):
        return {"function": function.func, "args": function.args, "keywords": function.keywords}
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    defaults = {"defaults": function.__defaults__, "keywords": function.__kwdefaults__}
    return cells | {name: value for name, value in defaults.items() if value} | vars(function)


def optimised(optimiser: Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def _own_attributes(container: Any) -> dict[str, Any]:
    has_some = hasattr(container, "__dict__") and is_users(type(container))
    return {"__dict__": vars(container)} if has_some and not isinstance(container, tuple) else {}


def children(value: Any) -> dict[Any, Any]:
    """What `value` holds itself. A class lists what to skip in `transient`."""
    if isinstance(value, dict):
        return dict(value) | _own_attributes(value)
    if isinstance(value, list | tuple | deque):
        keys = getattr(value, "_fields", range(len(value)))
        return dict(zip(keys, value, strict=True)) | _own_attributes(value)
    if isinstance(value, Tensor):
        grad, hooks = value.grad if value.is_leaf else None, value._backward_hooks
        extras = {"grad": grad, "hooks": tuple(hooks.values()) if hooks else None}
        extras["__dict__"] = vars(value) or None  # type: ignore[assignment]
        return {name: child for name, child in extras.items() if child is not None}
    if isinstance(value, FunctionType):
        return bound_to(value) if is_users(value) else {}
    if isinstance(value, MethodType | partial):
        return bound_to(value)
    if isinstance(value, CellType):
        return {"cell_contents": value.cell_contents} if value != CellType() else {}
    if isinstance(value, (*PLAIN, type, ModuleType)):
        return {}
    found = attributes(value)
    if isinstance(value, nn.Module):
        found = {name: child for name, child in found.items() if name not in _MODULE_MACHINERY}
        found |= value._parameters | value._buffers | value._modules
        found |= {name: (*hooks.values(),) for name in _HOOKS if (hooks := vars(value)[name])}
    elif isinstance(value, Optimizer):  # its state is keyed by tensors, which have no names
        del found["state"]
        found["state"] = [value.state.get(parameter, {}) for parameter in optimised(value)]
    skipped = getattr(type(value), "transient", ())
    kept = [(name, child) for name, child in found.items() if name not in skipped]
    # Optimisers come last, so that a parameter is named after its network.
    return dict(sorted(kept, key=lambda item: only_learns(item[1])))


def only_learns(value: Any) -> bool:
    """Whether it is an optimiser or a buffer, which acting has no need of."""
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
        return bool(value) and all(
            not isinstance(p, list | tuple | dict) and only_learns(p) for p in parts
        )
    from_torch = type(value).__module__.startswith("torch.optim")
    return from_torch or isinstance(value, Optimizer) or hasattr(type(value), "only_learns")


def plain(value: Any) -> Any:
    """With Python's own numbers in place of NumPy's."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def written(key: Any, position: int) -> str:
    """A key as Python's source, or by its position if it has none, as a tensor hasn't."""
    return repr(plain(key)) if isinstance(key, (*PLAIN, tuple)) else f"#{position}"


def path_to(parent: str, key: Any, position: int) -> str:
    name = key if isinstance(key, str) else written(key, position)
    return f"{parent}.{name}" if parent else name


class Alias(str):
    """Stands for something that was met before, under this path."""


def has_identity(value: Any) -> bool:
    """Whether it matters that two places hold this one object, and not equal ones."""
    constants = (tuple, type, ModuleType, MethodType, torch.dtype, torch.device)
    is_constant = isinstance(value, FunctionType) and not children(value)
    return not (is_constant or isinstance(value, (*PLAIN, *constants)))


def walk(
    root: Any, path: str, seen: dict[int, Any], skip: Skip = lambda _: False
) -> Iterator[tuple[str, Any]]:
    """`root` and each value below it, parents first."""
    if has_identity(root):
        if id(root) in seen:
            yield path, seen[id(root)][0]
            return
        seen[id(root)] = Alias(path), root  # held, so that nothing else gets its id
    yield path, root
    for position, (key, child) in enumerate(children(root).items()):
        if not skip(child):
            yield from walk(child, path_to(path, key, position), seen, skip)


def tensors(root: Any, path: str = "") -> dict[str, Tensor]:
    found = walk(root, path, {})
    return {name: value.detach() for name, value in found if isinstance(value, Tensor)}
