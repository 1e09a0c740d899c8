"""Finds the user's code that an object leads to, and the state which that code shares."""

from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from rlexp.core.holdings import Skip, walk
from rlexp.core.user_code import functions_of, is_installed, is_users, modules_of, names_in

Places = dict[str, tuple[Any, str]]  # by path: a class or module, and a name in it


def shared_places(root: Any, skip: Skip) -> Places:
    """Each class attribute and global that the user's code in `root` can reach."""
    return _explore(root, skip)[0]


def users_functions(root: Any) -> list[FunctionType]:
    return _explore(root, lambda _: False)[1]


def _explore(root: Any, skip: Skip) -> tuple[Places, list[FunctionType]]:
    """Code names values, and values lead to more code."""
    places: Places = {}
    code, seen, pending = dict[Any, None](), dict[int, Any](), [root]
    while pending:
        for _, value in walk(pending, "", seen, skip):
            code |= dict.fromkeys(_users_code(value))
        functions = [function for function in code if isinstance(function, FunctionType)]
        names = set[str]().union(*(names_in(function.__code__) for function in functions))
        scopes = [scope for scope in code if not isinstance(scope, FunctionType)]
        scopes += [module for function in functions for module in modules_of(function)]
        pending = []
        for scope in dict.fromkeys(scopes):
            for name in _shared_names(scope, names):
                path = f"shared.{getattr(scope, '__qualname__', scope.__name__)}.{name}"
                if path not in places and not skip(value := vars(scope).get(name)):
                    places[path] = scope, name
                    pending.append(value)
    return dict(sorted(places.items())), functions


def _shared_names(scope: Any, named: set[str]) -> list[str]:
    barred = ("transient", *vars(scope).get("transient", ()))
    machinery = ("__", "_abc_", *["model_"] * ("model_config" in vars(scope)))  # and pydantic's
    names = named.union(vars(scope) if isinstance(scope, type) else ())
    if is_installed(scope):  # in the user's own, a name may get its first value later
        names &= vars(scope).keys()
    return [name for name in names if name not in barred and not name.startswith(machinery)]


def _users_code(value: Any) -> Iterator[Any]:
    """The user's classes, functions and modules that `value` leads to. Of an installed package,
    only what is used by name counts."""
    if isinstance(value, FunctionType | ModuleType):
        is_whole_package = isinstance(value, ModuleType) and is_installed(value)
        yield from [value] if is_users(value) and not is_whole_package else []
        return
    for kind in filter(is_users, (value if isinstance(value, type) else type(value)).__mro__):
        yield kind
        yield from (function for _, function in functions_of(kind) if is_users(function))
