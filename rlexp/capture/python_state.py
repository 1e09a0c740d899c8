"""A snapshot of the Python values around a function, which a replay would never change."""

import random
import sys
from collections import deque
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from torch import Tensor

from rlexp.core.state import walk

_PLAIN = (bool, int, float, str, type(None), np.generic)
_LIBRARIES = ("builtins", "collections", "functools", "rlexp", "torch", "numpy")
GENERATORS: dict[str, Any] = {
    "Python's random numbers": random._inst,
    "NumPy's random numbers": np.random.mtrand._rand,
}


def _fingerprint(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.data_ptr()
    if isinstance(value, np.ndarray):
        return hash(value.tobytes())
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        _, words, *position = value.get_state()
        return hash(np.asarray(words).tobytes()), position
    if isinstance(value, random.Random):
        return hash(value.getstate())
    if isinstance(value, FunctionType | MethodType | partial):
        return id(value)
    if isinstance(value, list | dict | set | deque):
        return len(value)
    return repr(value) if isinstance(value, _PLAIN) else None


def reachable(owner: object) -> dict[str, Any]:
    """All that `owner` holds, and the globals of the user's modules that its parts come from."""
    found = dict(walk(owner))
    for kind in {type(value) for value in found.values()}:
        if kind.__module__.partition(".")[0] not in _LIBRARIES:
            for scope in (kind, sys.modules.get(kind.__module__, kind)):
                skipped = getattr(scope, "transient", ())
                names = (n for n in vars(scope) if not n.startswith("__") and n not in skipped)
                found |= {f"{scope.__name__}.{name}": vars(scope)[name] for name in names}
                found.setdefault(scope.__name__, scope)
    return found


class PythonState:
    def __init__(self, owner: object, generators: bool = False) -> None:
        marks = {path: _fingerprint(value) for path, value in reachable(owner).items()}
        self.values = {path: mark for path, mark in marks.items() if mark is not None}
        self.generators = {n: _fingerprint(g) for n, g in GENERATORS.items()} if generators else {}

    def changes(self, earlier: "PythonState", generators: bool = True) -> list[str]:
        now = self.values | self.generators if generators else self.values
        then = earlier.values | earlier.generators
        return [name for name in now if now[name] != then.get(name)]

    def difference(self, earlier: "PythonState", generators: bool = True) -> str | None:
        """The name of something that has changed."""
        return next(iter(self.changes(earlier, generators)), None)
