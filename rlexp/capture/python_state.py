"""A snapshot of the Python values around a function, which a replay would never change."""

import random
import sys
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from torch import Tensor

from rlexp.state import walk

_PLAIN = (bool, int, float, str, type(None), np.generic)
_LIBRARIES = ("builtins", "collections", "functools", "rlexp", "torch", "numpy")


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
    if isinstance(value, list | dict | set):
        return len(value)
    return repr(value) if isinstance(value, _PLAIN) else None


class PythonState:
    """All that `owner` holds, and the globals of the user's modules that its parts come from."""

    def __init__(self, owner: object, generators: bool = False) -> None:
        found = dict(walk(owner))
        for kind in {type(value) for value in found.values()}:
            if kind.__module__.partition(".")[0] not in _LIBRARIES:
                for scope in (kind, sys.modules.get(kind.__module__, kind)):
                    names = (name for name in vars(scope) if not name.startswith("__"))
                    found |= {f"{scope.__name__}.{name}": vars(scope)[name] for name in names}
        self.values = {
            path: mark for path, v in found.items() if (mark := _fingerprint(v)) is not None
        }
        self.generators = {}
        if generators:
            self.generators = {
                "Python's random numbers": _fingerprint(random._inst),
                "NumPy's random numbers": _fingerprint(np.random.mtrand._rand),
            }

    def difference(self, earlier: "PythonState", generators: bool = True) -> str | None:
        """The name of something that has changed."""
        now = self.values | self.generators if generators else self.values
        then = earlier.values | earlier.generators
        return next((name for name in now if now[name] != then.get(name)), None)
