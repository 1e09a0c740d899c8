"""Tells a user's code from the libraries' that rlexp knows, and finds the names that it uses."""

import inspect
import sys
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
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


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and the functions and comprehensions that are written inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def names_in(code: CodeType) -> set[str]:
    """The attributes and globals that it mentions."""
    return {name for part in nested(code) for name in part.co_names}


def functions_of(kind: type) -> Iterator[tuple[str, FunctionType]]:
    """Those that the class itself defines, from under their decorators."""
    for name, member in vars(kind).items():
        member = member.fget if isinstance(member, property) else member
        member = member.func if isinstance(member, cached_property) else member
        member = member.__func__ if isinstance(member, classmethod | staticmethod) else member
        member = inspect.getattr_static(member, "__wrapped__", member)
        if isinstance(member, FunctionType):
            yield name, member
