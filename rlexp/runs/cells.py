"""Tells one version of a class from another, where a notebook's cell defined it and no file did."""

import dis
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import xxhash

from rlexp.core.user_code import functions_of, names_in, nested

_CHANGES_A_CONTAINER = ("append", "extend", "add", "update", "pop", "setdefault")


def classes_from_cells(config: dict[str, Any]) -> dict[str, type]:
    """Those that the config names, and those that its env's id is registered for."""
    cells = vars(sys.modules["__main__"])
    if "__file__" in cells:
        return {}
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    ids = re.findall(r"'id': '(?:__main__:)?([^']+)'", repr(config))
    makers = [registry[name].entry_point for name in ids if name in registry]
    named = [cells.get(name) for name in re.findall(r"__main__:(\w+)", repr([config, makers]))]
    return {k.__name__: k for k in (*named, *makers) if isinstance(k, type) and _is_of_a_cell(k)}


def described(kind: type) -> tuple[str, str]:
    """Its source, as far as Python still has that, and a text that changes with what it does."""
    functions, values = _reached(kind)
    steps = {name: _steps(function) for name, function in sorted(functions.items())}
    changing = {name for own in steps.values() for name in _changed_by(own, values)}
    texts = ((name, _constant(value)) for name, value in sorted(values.items()))
    lines = [f"{name} = {text}" for name, text in texts if text and name not in changing]
    meaning = [(op, _constant(value) or value) for own in steps.values() for op, value in own]
    return "\n".join([*lines, *_sources(functions)]), repr([lines, meaning])


def _is_of_a_cell(thing: Any) -> bool:
    return getattr(thing, "__module__", None) == "__main__"


def _reached(kind: type) -> tuple[dict[str, FunctionType], dict[str, Any]]:
    """The cells' functions that it can call, and the values that they name."""
    functions: dict[str, FunctionType] = {}
    values: dict[str, Any] = {}
    pending: list[Any] = [kind]
    while pending:
        if not _is_of_a_cell(thing := pending.pop()):
            continue
        if isinstance(thing, type):
            pending += [*thing.__bases__, *(function for _, function in functions_of(thing))]
            own = {n: v for n, v in vars(thing).items() if not n.startswith(("__", "model_"))}
            values |= {f"{thing.__name__}.{name}": value for name, value in own.items()}
        elif isinstance(thing, FunctionType) and thing.__qualname__ not in functions:
            functions[thing.__qualname__] = thing
            used = {name: thing.__globals__.get(name) for name in names_in(thing.__code__)}
            defaults = dict(enumerate(thing.__defaults__ or ())) | (thing.__kwdefaults__ or {})
            values |= used | {f"{thing.__qualname__}({n})": v for n, v in defaults.items()}
            pending += used.values()
    return functions, values


def _steps(function: FunctionType) -> list[tuple[str, Any]]:
    steps = (step for code in nested(function.__code__) for step in dis.get_instructions(code))
    return [(step.opname, step.argval) for step in steps if not isinstance(step.argval, CodeType)]


def _changed_by(steps: list[tuple[str, Any]], values: dict[str, Any]) -> Iterator[str]:
    """A counter or a log is state, and no part of a version."""
    by_method = {first[1] for first, then in pairwise(steps) if then[1] in _CHANGES_A_CONTAINER}
    sets_items = any(op == "STORE_SUBSCR" for op, _ in steps)
    for name, value in values.items():
        owner, _, word = name.rpartition(".")
        scope = "ATTR" if owner else "GLOBAL"
        is_filled = word in by_method or (sets_items and (f"LOAD_{scope}", word) in steps)
        is_container = isinstance(value, list | dict | set | np.ndarray)
        if (f"STORE_{scope}", word) in steps or (is_filled and is_container):
            yield name


def _constant(value: Any) -> str:
    """Plain data as text. Nothing for other objects."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return f"<array {xxhash.xxh3_64_hexdigest(value.tobytes())}>"
    if isinstance(value, dict):
        return _constant(list(value.items()))
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_constant, value)))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_constant, value))}]"
    return repr(value) if isinstance(value, int | float | str | np.number) else ""


def _sources(functions: dict[str, FunctionType]) -> Iterator[str]:
    for name in sorted(functions):
        with suppress(OSError):
            yield f"# {name}\n{inspect.getsource(functions[name])}"
