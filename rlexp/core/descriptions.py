"""Describes a Python value as JSON, and makes one from a description. Nothing is unpickled.

A description leaves out what the value holds, and the content of tensors and arrays.
"""

import ast
import enum
import inspect
import random
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from rlexp.core.holdings import Alias, children, has_identity, plain, written
from rlexp.core.user_code import is_users, package_of

Description = list[Any]  # a kind, and then what that kind needs
_CONTAINERS = (dict, list, tuple, OrderedDict, Counter, SimpleNamespace)


class CannotRestore(Exception):
    """The description doesn't say enough to make the value."""


def _name_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def describe(value: Any) -> Description:
    match value:
        case Alias():
            return ["alias", str(value)]
        case enum.Enum():
            return ["enum", _name_of(type(value)), value.name]
        case np.bool_() | np.integer() | np.floating():
            return ["scalar", str(value.dtype), value.item()]
        case bool() | int() | float() | str() | None:
            return ["value", value]
        case bytes():
            return ["literal", repr(value)]
        case set():
            return ["set", sorted(repr(plain(member)) for member in value)]
        case Tensor():
            learns, dtype = value.requires_grad and value.is_leaf, str(value.dtype).split(".")[1]
            is_parameter = isinstance(value, nn.Parameter)
            return ["tensor", dtype, [*value.shape], learns, is_parameter, [*children(value)]]
        case np.ndarray() if value.dtype.kind in "biuf":
            return [
                "array",
                str(value.dtype),
                [*value.shape],
                xxhash.xxh3_64(value.tobytes()).hexdigest(),
            ]
        case np.random.Generator():
            return ["generator", plain(value.bit_generator.state)]
        case np.random.RandomState():
            return ["generator", plain(value.get_state(legacy=False))]
        case random.Random() if type(value) is random.Random:
            return ["generator", value.getstate()]
        case torch.Generator():
            return ["generator", value.get_state().numpy().tobytes().hex()]
        case type() | FunctionType() if not children(value):
            return ["constant", _name_of(value)]
        case torch.dtype() | torch.device() | torch.Size() | range() | frozenset() | np.dtype():
            return ["constant", repr(value)]
        case np.ndarray():
            return ["unknown", repr(value.tolist())]
        case Iterator() if not children(value):
            return ["unknown", _position(value)]
    kind = _name_of(value if isinstance(value, FunctionType) else type(value))
    extra: Any = value.maxlen if isinstance(value, deque) else None
    extra = [*value._buffers] if isinstance(value, nn.Module) else extra
    return ["holder", kind, [written(key, i) for i, key in enumerate(children(value))], extra]


def _position(iterator: Any) -> str:
    """Something that changes when it advances. A file has nothing to restore."""
    if inspect.isgenerator(iterator):
        is_new = inspect.getgeneratorstate(iterator) == inspect.GEN_CREATED
        return "generator" if is_new else f"generator at {iterator.gi_frame!r}"
    return "file" if hasattr(iterator, "write") else f"{iterator!r} {iterator.__reduce__()[1:]}"


def vocabulary(values: list[Any]) -> dict[str, Any]:
    """The classes and constants among `values`, by name."""
    kinds = {_name_of(kind): kind for kind in {*_CONTAINERS, *map(type, values)}}
    described = ((describe(value), value) for value in values if not has_identity(value))
    return kinds | {found[1]: value for found, value in described if found[0] == "constant"}


def make(description: Description, current: Any, known: dict[str, Any]) -> Any:
    """The described value, which is `current` wherever that can be changed in place. Anything new
    is made from the vocabulary in `known`."""
    match description:
        case ["value", bool() | int() | float() | str() | None as value]:
            return value
        case ["scalar", dtype, float() | int() as number]:
            return np.dtype(dtype).type(number)
        case ["literal", text]:
            return literal(text)
        case ["set", members]:
            return set(map(literal, members))
        case ["enum", kind, name] if kind in known:
            return known[kind][name]
        case ["constant", name] if name in known:
            return known[name]
        case ["tensor", dtype, shape, learns, is_parameter, *_]:
            tensor = _tensor(current, getattr(torch, dtype), shape, is_parameter)
            return tensor.requires_grad_(learns)
        case ["array", dtype, shape, _] if np.dtype(dtype).kind in "biuf":
            fits = isinstance(current, np.ndarray) and describe(current)[1:3] == [dtype, shape]
            return current if fits and current.flags.carray else np.zeros(shape, dtype)
        case ["generator", state] if describe(current)[0] == "generator":
            return _set_state(current, state)
        case ["holder", kind, *_] if describe(current)[:2] == ["holder", kind]:
            return current
        case ["holder", "collections.deque", _, maxlen, *_]:
            return deque(maxlen=maxlen)
        case ["holder", kind, _, buffers, *_] if isinstance(known.get(kind), type):
            return _empty(known[kind], buffers)
    raise CannotRestore


def literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise CannotRestore from None


def _tensor(current: Any, dtype: torch.dtype, shape: list[int], is_parameter: bool) -> Tensor:
    is_like = isinstance(current, Tensor) and isinstance(current, nn.Parameter) == is_parameter
    if is_like and current.is_leaf and [current.dtype, [*current.shape]] == [dtype, shape]:
        return current
    zeros = torch.zeros(shape, dtype=dtype)
    return nn.Parameter(zeros, requires_grad=False) if is_parameter else zeros


def _set_state(generator: Any, state: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, torch.Generator):
        generator.set_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))
    else:
        version, words, spare = state
        generator.setstate((version, tuple(words), spare))
    return generator


def _empty(kind: type, buffers: Any) -> Any:
    """An object that holds nothing yet. No constructor of the user's runs."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [None] * len(getattr(kind, "_fields", ())))
    if kind in _CONTAINERS:
        return kind()
    ours = issubclass(kind, nn.Module) or is_users(kind) or package_of(kind) == "rlexp"
    if not ours or kind.__new__ is not object.__new__:
        raise CannotRestore
    made = object.__new__(kind)
    if isinstance(made, nn.Module):
        nn.Module.__init__(made)
        made._buffers.update(dict.fromkeys(buffers))
    return made
