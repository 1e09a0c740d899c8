"""Gives a new object the structure and the plain values that a saved one had."""

from collections import defaultdict, deque
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlexp.core.descriptions import CannotRestore, Description, literal, make, vocabulary
from rlexp.core.holdings import Skip, children, has_identity, optimised, path_to, written

_ABSENT = object()
_VIEW = 6  # where a tensor's description says what it is a view of


class Rebuilder:
    def __init__(
        self,
        start: dict[str, Description],
        changes: dict[str, Description],
        values: list[Any],
        skip: Skip,
    ) -> None:
        self.start, self.changes, self.known, self.skip = start, changes, vocabulary(values), skip
        self.visited: dict[str, Any] = {}
        self.seen: set[int] = set()
        self.to_fill: dict[str, Tensor] = {}
        self.lost: list[str] = []

    def visit(self, value: Any, path: str) -> Any:
        """The value that belongs at `path`, given the one that is there."""
        change = self.changes.get(path)
        if not (description := change or self.start.get(path)):
            return value
        if description[0] == "alias" and description[1] in self.visited:
            return self.visited[description[1]]
        if id(value) in self.seen:  # it was the same object as another, and no longer is
            value = _ABSENT
        held = children(value)
        if change or value is _ABSENT:
            try:
                if description[0] == "array" and not change:  # its content wasn't saved
                    raise CannotRestore
                value = make(description, value, self.known)
                if isinstance(value, Tensor):
                    self._place(value, description, self.start.get(path, []))
                held = self._held(value, description, path)
            except CannotRestore:
                self.lost.append(path)
                return value
        self.visited[path] = value
        if has_identity(value):
            self.seen.add(id(value))
        if isinstance(value, Tensor):
            self.to_fill[path] = value.detach()
        elif change and change[0] == "array":
            self.to_fill[path] = torch.from_numpy(value)
        wanted = {
            key: child if self.skip(child) else self.visit(child, path_to(path, key, position))
            for position, (key, child) in enumerate(held.items())
        }
        return _holding(value, {k: child for k, child in wanted.items() if child is not _ABSENT})

    def _place(self, tensor: Tensor, description: Description, at_start: Description) -> None:
        """Into the memory of the tensor that it is a view of, or out of it."""
        if len(description) > _VIEW:
            base, strides, offset = description[_VIEW]
            if not isinstance(self.visited.get(base), Tensor):
                raise CannotRestore
            tensor.data = self.visited[base].data.as_strided(tensor.shape, strides, offset)
        elif len(at_start) > _VIEW:
            tensor.data = tensor.data.clone()

    def _held(self, value: Any, description: Description, path: str) -> dict[Any, Any]:
        """The keys that it had when it was saved, each with what is there now."""
        held = children(value)
        match description:
            case ["tensor", _, _, _, _, keys, *_]:
                pass
            case ["holder", _, texts, *_] if isinstance(value, dict | list | tuple | deque):
                new = value.default_factory if isinstance(value, defaultdict) else None
                there = {written(key, position): key for position, key in enumerate(held)}
                keys = (there[text] if text in there else literal(text) for text in texts)
                return {k: held[k] if k in held else new() if new else _ABSENT for k in keys}
            case ["holder", _, texts, _, *lost]:  # edited code may have given it more
                dropped = {literal(key) for keys in lost for key in keys}
                keys = [*map(literal, texts), *(key for key in held if key not in dropped)]
            case _:
                return held
        if isinstance(value, nn.Module | Tensor):
            hooks = {key for key in {*keys} ^ {*held} if key.endswith("hooks")}
            self.lost += [f"{path}.{key}" for key in hooks]
            keys = [key for key in keys if key not in hooks]
        barred = getattr(type(value), "transient", ())
        special = ["__dict__"] if isinstance(value, Tensor) else []
        keys = [key for key in keys if key in special or not key.startswith("__")]
        return {key: held.get(key, _ABSENT) for key in keys if key not in barred}


def _holding(holder: Any, wanted: dict[Any, Any]) -> Any:
    """`holder` with these children, and no others."""
    held = children(holder)
    if isinstance(holder, Optimizer):
        holder.state.clear()
        holder.state.update(zip(optimised(holder), wanted.pop("state"), strict=False))
        del held["state"]
    if isinstance(holder, dict | list | deque) and "__dict__" in held:  # it was changed in place
        del held["__dict__"], wanted["__dict__"]
    if [*held] == [*wanted] and all(held[key] is child for key, child in wanted.items()):
        return holder
    if isinstance(holder, tuple):
        return tuple.__new__(type(holder), wanted.values())
    if isinstance(holder, dict):
        holder.clear()
        for key, child in wanted.items():
            holder[key] = child
    elif isinstance(holder, list | deque):
        holder.clear()
        holder.extend(wanted.values())
    else:
        _set_attributes(holder, held, wanted)
    return holder


def _set_attributes(holder: Any, held: dict[str, Any], wanted: dict[str, Any]) -> None:
    of_torch = isinstance(holder, nn.Module | Tensor)
    for key in held | wanted:
        if (of_torch and key.endswith("hooks")) or held.get(key, _ABSENT) is wanted.get(
            key, _ABSENT
        ):
            continue
        if key not in wanted:
            delattr(holder, key)
        elif of_torch:
            setattr(holder, key, wanted[key])
        else:
            object.__setattr__(holder, key, wanted[key])  # a frozen object too
