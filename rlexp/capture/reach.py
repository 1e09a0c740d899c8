"""Finds each Python value that a traced call can have read or changed."""

import sys
import weakref
from collections.abc import Iterator
from functools import cache, cached_property, partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn

from rlexp.capture import purity
from rlexp.capture.tracing import Trace, globals_in
from rlexp.core.holdings import attributes, bound_to
from rlexp.core.user_code import functions_of, imports_in, is_users, names_in, nested, package_of

_UNSPOKEN = ("_parameters", "_buffers", "_modules", "policy")  # left out of messages
_NO_ATTRIBUTES: dict[str, Any] = {}
_WRAPPERS = (property, cached_property, classmethod, staticmethod)


class Reach:
    """Starts at `roots` and at the globals of the user's code, and follows the names in `trace`.

    With `every_attribute` it also follows the attributes that no code has named yet.
    """

    def __init__(self, roots: list[Any], trace: Trace, every_attribute: bool = False) -> None:
        self.trace, self.every_attribute = trace, every_attribute
        self.reflects = bool(trace.users_names & purity.REFLECTION)
        self.wholes: dict[int, tuple[Any, str]] = {}  # containers, each with its path
        self.slots: dict[tuple[int, str], tuple[Any, str]] = {}  # the namespace, and the path
        self.sized: dict[int, tuple[Any, str]] = {}  # where one more item could matter
        self.keyed: dict[int, tuple[Any, str]] = {}  # the user's own dicts
        self.of_library: set[int] = set()  # the wholes that are our objects, or make up a module
        self.tensors: dict[int, tuple[Tensor, str]] = {}
        self.private_tensors: list[Tensor] = []  # of rlexp's own buffers and optimisers
        self.problem: str | None = None
        self._closures: set[CodeType] = set()
        self._seen: dict[tuple[int, bool], Any] = {}
        self._pending = [(root, "self", False) for root in roots]
        for code, namespace in trace.users_code.items():
            self._start_at(code, namespace)
        while self._pending:
            self._visit(*self._pending.pop())
        inner = {part for code in trace.users_code for part in nested(code) if part is not code}
        for code in trace.users_code.keys() - inner - self._closures:
            if set(code.co_freevars) - {"__class__"}:
                self.problem = f"rlexp can't see what {code.co_name} closes over"

    def _start_at(self, code: CodeType, namespace: dict[str, Any]) -> None:
        for name, *rest in globals_in(code):
            value, path = namespace.get(name), name
            self.slots[id(namespace), name] = namespace, name
            if name not in namespace and name in purity.IMPURE_BUILTINS:
                self.problem = f"it calls {name}()"
            while rest and isinstance(value, ModuleType) and not is_users(value):
                value, path = getattr(value, rest[0], None), f"{path}.{rest.pop(0)}"
            self._pending.append((value, path, True))
        self._pending += [(sys.modules.get(name), name, True) for name in imports_in(code)]

    def _visit(self, value: Any, path: str, by_user: bool) -> None:
        if isinstance(value, purity.CONSTANTS) or (id(value), by_user) in self._seen:
            return
        self._seen[id(value), by_user] = value
        if isinstance(value, Tensor):
            self.tensors[id(value)] = value, path
            if vars(value) or self.reflects or self.every_attribute:
                self._pending.append((vars(value), path, True))
            hooks, grad = value._backward_hooks, value.grad if value.is_leaf else None
            self._pending += [(hooks, f"{path}'s hooks", False), (grad, f"{path}.grad", False)]
        elif isinstance(value, purity.CONTAINERS):
            self._container(value, path, by_user)
        elif isinstance(value, CellType):
            self.wholes[id(value)] = value, path
            self._pending += [(value.cell_contents, path, by_user)] if value != CellType() else []
        elif isinstance(value, weakref.ref):  # torch's recurrent layers have these to their weights
            self._pending.append((value(), path, by_user))
        elif isinstance(value, _WRAPPERS):
            found = (getattr(value, name, None) for name in ("fget", "fset", "func", "__func__"))
            self._pending += [(function, path, by_user) for function in found]
        elif isinstance(value, MethodType | partial):
            self._pending += [(part, path, True) for part in bound_to(value).values()]
        elif (by_user or callable(value)) and not purity.is_transparent(value):
            self.problem = f"it uses {path}, which isn't a tensor or a plain value"
        elif isinstance(value, FunctionType):
            self._function(value, path)
        elif isinstance(value, ModuleType):
            self._module(value, path)
        elif isinstance(value, type):
            self._class(value)
        else:
            self._object(value, path)

    def _container(self, value: Any, path: str, by_user: bool) -> None:
        if not isinstance(value, tuple | frozenset):
            self.wholes[id(value)] = value, path
            if by_user or self.every_attribute:
                (self.keyed if isinstance(value, dict) else self.sized)[id(value)] = value, path
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            if not isinstance(item, purity.CONSTANTS):
                inner = f"{path}.{key}" if isinstance(key, str | int) else path
                self._pending.append((item, inner, by_user))
        if is_users(type(value)):
            self._object(value, path)

    def _function(self, function: FunctionType, path: str) -> None:
        """A library's function counts for what it wraps."""
        self._closures.add(function.__code__)
        mine = is_users(function)
        if mine and not (self.every_attribute or function.__code__ in self.trace.users_code):
            return
        for name, part in bound_to(function).items():
            if mine and name != "__class__":
                self._pending.append((part, name if isinstance(part, CellType) else path, True))
            elif isinstance(part, CellType) and part != CellType():
                wrapped = part.cell_contents
                self._pending += [(wrapped, path, False)] if callable(wrapped) else []
        if mine and vars(function):
            self.wholes[id(vars(function))] = vars(function), path

    def _module(self, module: ModuleType, path: str) -> None:
        if is_users(module):
            namespace = vars(module)
            self.sized[id(namespace)] = namespace, path
            for name in self.trace.users_names & namespace.keys():
                self.slots[id(namespace), name] = namespace, f"{path}.{name}"
                self._pending.append((namespace[name], f"{path}.{name}", True))

    def _class(self, kind: type) -> None:
        for base in filter(is_users, kind.__mro__):
            namespace = vars(base)
            self.sized[id(base)] = namespace, base.__name__
            for name, member in namespace.items():
                path, by_user = f"{base.__name__}.{name}", self._user_may_read(name)
                if name.startswith(("__", "_abc_")) or isinstance(member, MemberDescriptorType):
                    is_special = isinstance(member, FunctionType) and is_users(member)
                    self._pending += [(member, path, False)] * is_special
                elif by_user or self.every_attribute or name in self.trace.library_names:
                    self.slots[id(base), name] = namespace, path
                    self._pending.append((member, path, by_user))

    def _user_may_read(self, name: str) -> bool:
        return self.reflects or name in self.trace.users_names

    def _object(self, value: Any, path: str) -> None:
        kind, found = type(value), attributes(value)
        namespace = getattr(value, "__dict__", _NO_ATTRIBUTES)
        self._pending += [(kind, path, False)] * is_users(kind)
        ours = package_of(kind) == "rlexp" and not isinstance(value, nn.Module)
        # A user's object may have attributes that change and don't matter, such as a step count.
        one_by_one = is_users(kind)
        if one_by_one:
            self.sized[id(namespace)] = namespace, path
        elif not (ours and hasattr(kind, "out_of_users_reach")):
            self.wholes[id(namespace)] = namespace, path
            if isinstance(value, nn.Module) or ours:
                self.of_library |= {id(namespace), id(value)}
            if sys.version_info >= (3, 13):  # the values may lie in the object itself
                self.wholes[id(value)] = value, path
        if len(found) > len(namespace):  # it has slots
            self.wholes[id(value)] = value, path
        for name, child in self._followed(kind, found):
            if name.endswith("_hooks") and not child:  # `Guard` notices a first hook
                continue
            if one_by_one and name in namespace:
                self.slots[id(namespace), name] = namespace, f"{path}.{name}"
            if ours and isinstance(child, Tensor):
                self.private_tensors.append(child)
            else:
                if name in _UNSPOKEN:
                    self.of_library.add(id(child))
                inner = path if name in _UNSPOKEN else f"{path}.{name}"
                self._pending.append((child, inner, self._user_may_read(name)))

    def _followed(self, kind: type, found: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """A library's `count` isn't the user's `self.count`, unless a base class says so."""
        inherited = _names_in_library_bases(kind) if is_users(kind) else None
        hidden = getattr(kind, "transient", ()) if package_of(kind) == "rlexp" else ()
        for name, child in found.items():
            by_library = name in self.trace.library_names and (not inherited or name in inherited)
            named = self.every_attribute or by_library or self._user_may_read(name)
            if named and (name not in hidden or isinstance(child, Tensor)):
                yield name, child


@cache
def _names_in_library_bases(kind: type) -> set[str]:
    bases = [base for base in kind.__mro__ if package_of(base) in ("rlexp", "torch")]
    functions = [function for base in bases for _, function in functions_of(base)]
    own = {name for base in bases for name in vars(base)}
    return own.union(*(names_in(function.__code__) for function in functions))
