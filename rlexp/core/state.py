"""Finds what an object holds, however deep: for checkpoints, and for capture's safeguards."""

import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn

_MODULE_MACHINERY = vars(nn.Module()).keys() - {"training"}


def _children(value: Any) -> Iterable[tuple[Any, Any]] | None:
    if isinstance(value, nn.Module):
        own = {k: v for k, v in vars(value).items() if k not in _MODULE_MACHINERY}
        return (own | value._parameters | value._buffers | value._modules).items()
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple):
        return zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    if isinstance(value, Tensor | type | partial) or inspect.isroutine(value):
        return None
    if hasattr(value, "__dict__") and not hasattr(value, "__spec__"):  # not an imported module
        skipped = getattr(value, "transient", ())
        return [(name, child) for name, child in vars(value).items() if name not in skipped]
    return None


def walk(root: Any, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """`root` and each value below it, by dotted path. A class lists what to skip in `transient`."""
    seen = set() if seen is None else seen
    children = _children(root)
    if children is not None or isinstance(root, Tensor):
        if id(root) in seen:
            return
        seen.add(id(root))
    yield path, root
    for name, child in children or ():
        yield from walk(child, f"{path}.{name}" if path else str(name), seen)


def tensors(root: Any, path: str = "") -> dict[str, Tensor]:
    return {name: value.detach() for name, value in walk(root, path) if isinstance(value, Tensor)}
