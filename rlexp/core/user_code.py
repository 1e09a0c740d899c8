"""Tells a user's code from the libraries' that rlexp knows, and finds the names that it uses."""

import dis
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

LIBRARIES = {"rlexp", "torch", "numpy", "gymnasium", "pydantic", "typing_extensions"}


def package_of(thing: Any) -> str:
    """The top-level package that a module, class or function comes from."""
    if isinstance(thing, FunctionType):  # a decorator may have changed its `__module__`
        module = thing.__globals__.get("__name__")
    else:
        module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return str(module).partition(".")[0]


def is_library(package: str) -> bool:
    generated = package.startswith("namedtuple_")
    return generated or package in LIBRARIES or package in sys.stdlib_module_names


def is_users(thing: Any) -> bool:
    return not is_library(package_of(thing))


def is_installed(thing: Any) -> bool:
    """Whether a module, class or function comes from an installed package, not a local file."""
    return "-packages" in str(getattr(sys.modules.get(package_of(thing)), "__file__", ""))


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first of these that is the user's, as "file.py, line 7"."""
    for frame, line in frames:
        if not is_library(str(frame.f_globals.get("__name__")).partition(".")[0]):
            return f"{Path(frame.f_code.co_filename).name}, line {line}"
    return ""


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and the functions and comprehensions that are written inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def names_in(code: CodeType) -> set[str]:
    """The attributes and globals that it mentions."""
    return {name for part in nested(code) for name in part.co_names}


def names_reached(start: set[str], functions: Sequence[tuple[str, FunctionType]]) -> set[str]:
    """These names, those that the functions so named mention, and so on."""
    names, count = set(start), 0
    while len(names) > count:
        count = len(names)
        names.update(*(names_in(f.__code__) for name, f in functions if name in names))
    return names


@cache
def imports_in(code: CodeType) -> set[str]:
    steps = (op for part in nested(code) for op in dis.get_instructions(part))
    names = {op.argval for op in steps if op.opname == "IMPORT_NAME"} - {""}
    return names | {name.partition(".")[0] for name in names}


def local_file(module: str) -> Path | None:
    """Where a module of the user's lies, if it isn't an installed one. Nothing is imported."""
    parts = module.split(".")
    if is_library(parts[0]) or not all(map(str.isidentifier, parts)):
        return None
    stems = (Path(folder, *parts) for folder in sys.path if "-packages" not in folder)
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


def modules_of(function: FunctionType) -> Iterator[ModuleType]:
    """Its own, and the local ones that it imports as it runs."""
    if module := sys.modules.get(function.__globals__.get("__name__", "")):
        yield module
    for name in sorted(filter(local_file, imports_in(function.__code__))):
        with suppress(ImportError):
            yield import_module(name)


def functions_of(kind: type) -> Iterator[tuple[str, FunctionType]]:
    """Those that the class itself defines, from under their decorators."""
    for name, member in vars(kind).items():
        member = member.fget if isinstance(member, property) else member
        member = member.func if isinstance(member, cached_property) else member
        member = member.__func__ if isinstance(member, classmethod | staticmethod) else member
        member = inspect.getattr_static(member, "__wrapped__", member)
        if isinstance(member, FunctionType):
            yield name, member
