"""Tells one version of a class from another, where a notebook's cell defined it and no file did."""

import dis
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from rlexp.core.user_code import functions_of, names_in, nested

_PLAIN = int | float | str | bool


def classes_from_cells(config: dict[str, Any]) -> dict[str, type]:
    cells = vars(sys.modules["__main__"])
    names = [] if "__file__" in cells else re.findall(r"__main__:(\w+)", repr(config))
    return {name: cells[name] for name in names if isinstance(cells.get(name), type)}


def _reached(kind: type) -> tuple[dict[str, FunctionType], dict[str, Any]]:
    """The cells' functions that it can call, and the values that they name."""
    functions: dict[str, FunctionType] = {}
    values: dict[str, Any] = {}
    pending: list[Any] = [kind]
    while pending:
        thing = pending.pop()
        if getattr(thing, "__module__", None) != "__main__":
            continue
        if isinstance(thing, type):
            pending += [*thing.__bases__, *(function for _, function in functions_of(thing))]
            values |= {f"{thing.__name__}.{n}": v for n, v in vars(thing).items() if n[0] != "_"}
        elif isinstance(thing, FunctionType) and thing.__qualname__ not in functions:
            functions[thing.__qualname__] = thing
            named = {name: thing.__globals__.get(name) for name in names_in(thing.__code__)}
            defaults = enumerate(thing.__defaults__ or ())
            values |= named | {f"{thing.__qualname__}.default{n}": v for n, v in defaults}
            pending += named.values()
    return functions, values


def described(kind: type) -> tuple[str, str]:
    """Its source, as far as Python still has that, and a text that changes with what it does."""
    functions, values = _reached(kind)
    codes = [code for name in sorted(functions) for code in nested(functions[name].__code__)]
    steps = [step for code in codes for step in dis.get_instructions(code)]
    counters = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_ATTR")}
    lines = [
        f"{name} = {value!r}"
        for name, value in sorted(values.items())
        if isinstance(value, _PLAIN) and name.rpartition(".")[2] not in counters
    ]
    meaning = [(s.opname, _in_order(s.argval)) for s in steps if not isinstance(s.argval, CodeType)]
    return "\n".join([*lines, *_texts(functions)]), repr([lines, meaning])


def _in_order(constant: Any) -> Any:
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _texts(functions: dict[str, FunctionType]) -> Iterator[str]:
    for name in sorted(functions):
        with suppress(OSError):
            yield f"# {name}\n{inspect.getsource(functions[name])}"
