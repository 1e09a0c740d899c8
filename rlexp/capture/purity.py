"""Which Python values a replayed function may use: those whose every change can be seen."""

import enum
import re
from collections import deque
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from rlexp.core.holdings import PLAIN
from rlexp.core.user_code import is_users, package_of

CONTAINERS = (dict, list, tuple, set, frozenset, deque)
CONSTANTS = (*PLAIN, complex, range, slice, type(...), torch.dtype, torch.device, torch.finfo)
# Ways to read a tensor on the host that never reach torch's dispatcher.
HOST_READS = {"tolist", "numpy", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "item"}
# With these, code can read an attribute without naming it.
REFLECTION = {"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter", "methodcaller"}

_PURE_PACKAGES = {"math", "operator", "_operator", "functools", "_functools", "itertools", "typing"}
_PURE_PACKAGES |= {"collections", "contextlib", "dataclasses", "abc", "enum", "types", "rlexp"}
IMPURE_BUILTINS = {"print", "input", "open", "next", "eval", "exec", "globals", "id", "breakpoint"}
IMPURE_BUILTINS |= {"__import__", "exit", "quit"}
_IMPURE_IN_TORCH = re.compile(r"save|load|set_\w+|\w*seed\w*|\w*rng\w*")
_WRITTEN_IN_PYTHON = 1 << 9  # Py_TPFLAGS_HEAPTYPE
_PURE_IN_NUMPY = (np.prod, np.clip)


def is_transparent(value: Any) -> bool:
    """Whether all that it does depends on its arguments, and on attributes that can be watched."""
    if isinstance(value, (*CONSTANTS, *CONTAINERS, torch.Tensor, SimpleNamespace, np.ufunc)):
        return True
    if isinstance(value, ModuleType):
        return is_users(value) or package_of(value) in ("torch", *_PURE_PACKAGES)
    if isinstance(value, BuiltinFunctionType):
        holder = value.__self__
        if not isinstance(holder, ModuleType | None):  # a method, as `random.random` is
            return package_of(type(holder)) == "builtins" and isinstance(holder, type | str)
        return _is_pure_library(value) and value.__name__ not in IMPURE_BUILTINS
    if isinstance(value, type):
        in_python = is_users(value) and _keeps_all_in_attributes(value)
        return in_python or issubclass(value, np.generic) or _is_pure_library(value)
    if isinstance(value, FunctionType):
        return is_users(value) or _is_pure_library(value)
    kind = type(value)
    if package_of(kind) in ("torch", "typing") and not isinstance(value, torch.Generator):
        return not kind.__module__.startswith(("torch.utils.data", "torch.utils.tensorboard"))
    ours = is_users(kind) or package_of(kind) == "rlexp"
    return (ours and _keeps_all_in_attributes(kind)) or any(value is f for f in _PURE_IN_NUMPY)


def _is_pure_library(thing: Any) -> bool:
    package = package_of(thing)
    if package == "torch":
        return not _IMPURE_IN_TORCH.fullmatch(thing.__name__) or "grad" in thing.__name__
    return package in _PURE_PACKAGES or package == "builtins"


def _keeps_all_in_attributes(kind: type) -> bool:
    """A class that is written in C has a `__new__` of its own, and hides what it keeps."""
    return bool(kind.__flags__ & _WRITTEN_IN_PYTHON) and all(
        base is object
        or issubclass(base, (*CONTAINERS, enum.Enum, Exception, torch.Tensor))
        or package_of(base) == "torch"
        or not isinstance(vars(base).get("__new__"), BuiltinFunctionType)
        for base in kind.__mro__
    )
