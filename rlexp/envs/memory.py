"""What a Gymnasium env keeps in Python: a curriculum's level, a cursor, a wrapper's statistics.

A resume has to put that back, and evaluation has to start from it.
"""

import json
import re
from collections import deque
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
import torch
import xxhash
from torch import Tensor

from rlexp.core.descriptions import Description
from rlexp.core.state import Snapshot, State
from rlexp.core.user_code import (
    functions_of,
    is_installed,
    is_library,
    is_users,
    names_in,
    package_of,
)
from rlexp.envs.make import layers

_MOST_ITEMS, _MOST_BYTES = 2_000, 2**20  # anything larger is data: compared, but never saved
_OF_ONE_COPY = re.compile(r"\.(render_mode|spec|_cached_spec|_saved_kwargs)\b")  # how it was made
_FINDS_ANYTHING = {"globals", "eval", "exec", "__import__", "__subclasses__", "torch"}
_NOTHING = ["value", None]
# An env that uses nothing else has no simulator, file or connection behind it.
_HARMLESS = {"gymnasium", "numpy", "torch", "pandas", "scipy", "pygame", "matplotlib", "builtins"}
_HARMLESS |= {"math", "random", "collections", "itertools", "functools", "operator", "copy"}
_HARMLESS |= {"enum", "typing", "types", "dataclasses", "abc", "warnings"}


class Memory:
    """One look at an env's Python state."""

    def __init__(self, env: gym.Env) -> None:
        self.env, self.is_all_there_is, self._uses_torch = env, True, False
        self._own = {"gymnasium", "numpy", "torch", *(package_of(type(x)) for x in layers(env))}
        self._data: dict[int, Any] = {}
        self.state = State(env, "env", self._skips)
        self.now = self.state.start
        self.now["env.data"] = ["unknown", sorted(map(_digest, self._data.values()))]

    def _skips(self, value: Any) -> bool:
        """Objects of other packages, such as a physics engine, are left out."""
        is_code = isinstance(value, ModuleType | FunctionType | BuiltinFunctionType | type)
        source = value if is_code and getattr(value, "__module__", "") is not None else type(value)
        package = package_of(source)
        self._uses_torch |= package == "torch"
        is_foreign = is_installed(source) and package not in self._own
        if (is_foreign or is_library(package)) and package not in _HARMLESS:
            self.is_all_there_is = False
        is_long = isinstance(value, list | tuple | dict | set | deque) and len(value) > _MOST_ITEMS
        if is_long or (is_foreign and not is_code and hasattr(value, "to_numpy")):
            self._data[id(value)] = value
        return is_long or is_foreign

    def leads_to_torch(self) -> bool:
        """Whether the env's code might get at a tensor or a network, such as the agent's."""
        values = [value for _, value in self.state.values()]
        functions = [
            *(f for kind in {*map(type, values)} for k in kind.__mro__ for _, f in functions_of(k)),
            *(value for value in values if isinstance(value, FunctionType)),
        ]
        names = set[str]().union(*(names_in(f.__code__) for f in functions if is_users(f)))
        return not self.is_all_there_is or self._uses_torch or bool(names & _FINDS_ANYTHING)

    def save(self) -> Snapshot:
        tensors = {}
        for path, value in self.state.values():
            if self.now[path][0] == "array" and value.nbytes <= _MOST_BYTES:
                tensors[path] = torch.from_numpy(np.array(value, order="C"))
            elif isinstance(value, Tensor):
                tensors[path] = value.detach()
        unset = {p for p, found in self.now.items() if found == _NOTHING and p.startswith("shared")}
        return Snapshot({p: found for p, found in self.now.items() if p not in unset}, tensors)

    def restore(self, saved: Snapshot, new: "Memory | None" = None) -> list[str]:
        """Returns the paths of what still differs. A whole number or a text that is still as in
        `new` is left alone: it may be a handle, a port or a folder that only this copy has."""
        changes = {
            path: wanted
            for path, wanted in self._differences(saved).items()
            if (wanted[0] != "array" or path in saved.tensors) and not self._is_a_handle(path, new)
        }
        for path, tensor in self.state.rebuild(changes)[0].items():
            if path in saved.tensors and saved.tensors[path].shape == tensor.shape:
                tensor.copy_(saved.tensors[path])
        return [*(Memory(self.env) if changes else self)._differences(saved)]

    def _is_a_handle(self, path: str, new: "Memory | None") -> bool:
        match found := self.now.get(path):
            case ["value", int() | str()]:
                return new is not None and found == new.now.get(path)
        return False

    def _differences(self, saved: Snapshot) -> dict[str, Description]:
        return {
            path: wanted
            for path, wanted in (dict.fromkeys(self.now, _NOTHING) | saved.changes).items()
            if json.dumps(wanted) != json.dumps(self.now.get(path, _NOTHING))
            and not _OF_ONE_COPY.search(path)
        }


def _digest(data: Any) -> str:
    data = data.to_numpy() if hasattr(data, "to_numpy") else data
    if isinstance(data, np.ndarray):
        data = data.tolist() if data.dtype == object else data.tobytes()
    return xxhash.xxh3_64_hexdigest(data if isinstance(data, bytes) else repr(data).encode())
