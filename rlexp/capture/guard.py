"""Makes sure that replaying a function is the same as calling it.

A replay repeats the tensor ops of one call, and skips its Python. That is right if the call left
every Python value that it can reach as it found it, and for as long as those values stay the same.
"""

import ctypes
import gc
from collections.abc import Callable, Iterator
from itertools import chain
from operator import attrgetter, call, is_
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules import module as torch_module
from torch.utils.hooks import RemovableHandle

from rlexp.capture.ir import Unsupported
from rlexp.capture.reach import Reach
from rlexp.capture.tracing import Trace

_REQUIRES_GRAD = attrgetter("requires_grad")
_GRAD = attrgetter("grad")
_ITEMS_OF_A_TUPLE = tuple.__basicsize__

Readings = dict[Any, tuple[list[Any], str]]  # some values for each place, and the place's path


def _ambient() -> tuple[Any, ...]:
    """Each new hook, on any module or tensor, takes the next id."""
    return (
        RemovableHandle.next_id,
        len(torch_module._global_forward_hooks) + len(torch_module._global_forward_pre_hooks),
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
    )


def _readings(reach: Reach, grads: bool) -> Iterator[tuple[Any, tuple[list[Any], str]]]:
    for (key, name), (namespace, path) in reach.slots.items():
        yield (name, key, "slot"), ([namespace.get(name)], path)
    for key, (whole, path) in reach.wholes.items():
        yield ("items", key), ([whole, *gc.get_referents(whole)], path)
    for key, (sized, path) in reach.sized.items():
        yield ("size", key), ([len(sized)], f"what {path} holds")
    for key, (keyed, path) in reach.keyed.items():
        yield ("keys", key), ([*keyed], path)
    for key, (tensor, path) in reach.tensors.items():
        place = str((tensor.data_ptr(), tensor.stride(), tensor.numel(), tensor.requires_grad))
        yield ("tensor", key), ([tensor, place], path)
        if grads and tensor.is_leaf:
            yield ("grad", key), ([tensor.grad], f"{path}.grad")


def _same(first: Any, second: Any) -> bool:
    is_plain = type(first) is type(second) and isinstance(first, int | float | str)
    return first is second or (is_plain and first == second)


def _difference(earlier: Readings, now: Readings) -> str | None:
    changed = [
        (key not in earlier, path)
        for key, (values, path) in now.items()
        if key not in earlier
        or len(values) != len(earlier[key][0])
        or not all(map(_same, values, earlier[key][0]))
    ]
    return min(changed)[1] if changed else None


class Guard:
    """Watches the Python values that one call depended on."""

    def __init__(self, roots: list[Any]) -> None:
        self.roots, self.trace, self.ambient = roots, Trace(), _ambient()
        self.readings: Readings = {}
        self.storages: dict[int, Any] = {}  # held, so that no address is used twice

    def follow(self, function: Callable[[], Any]) -> Any:
        """Call it. Each value is read before any code that could change it has run."""
        self._read_what_is_new()
        with self.trace.following(self._read_what_is_new):
            return function()

    def _read_what_is_new(self) -> None:
        with torch._C.DisableTorchFunction():
            reach = Reach(self.roots, self.trace, every_attribute=True)
            self.readings = dict(_readings(reach, grads=True)) | self.readings
            for tensor in (*(found for found, _ in reach.tensors.values()), *reach.private_tensors):
                if tensor.layout == torch.strided:
                    self.storages[tensor.untyped_storage()._cdata] = tensor.untyped_storage()

    def arm(self, used: list[Any], arguments: list[Tensor]) -> str | None:
        """After the call, which `used` these storages, narrow down to what it can have read.
        Returns the name of something that it changed."""
        self.reach = reach = Reach(self.roots, self.trace)
        if self.trace.host_read:
            raise Unsupported(f"it reads a tensor on the host (.{self.trace.host_read}())")
        if reach.problem:
            raise Unsupported(reach.problem)
        self._wholes = [whole for whole, _ in reach.wholes.values()]
        self._getters = [namespace.get for namespace, _ in reach.slots.values()]
        self._names = [name for _, name in reach.slots]
        self._sized = [sized for sized, _ in reach.sized.values()]
        self._keyed = [keyed for keyed, _ in reach.keyed.values()]
        self._tensors = [tensor for tensor, _ in reach.tensors.values()]
        self._with_grad = [t for t in self._tensors if t.is_leaf and self.trace.uses_grad]
        self._plain = [w for key, (w, _) in reach.wholes.items() if key not in reach.of_library]
        self._expected: Any = None
        changed = self.changed()
        watched = (*self._tensors, *reach.private_tensors, *arguments)
        known = {t.untyped_storage()._cdata for t in watched if t.layout == torch.strided}
        if not changed and any(storage._cdata not in known for storage in used):
            raise Unsupported("it uses a tensor that was made outside torch, or is hidden")
        return changed

    def changed(self) -> str | None:
        """The name of something that is no longer as it was before the call."""
        objects, numbers = self._glance()
        addresses = ctypes.string_at(id(objects) + _ITEMS_OF_A_TUPLE, 8 * len(objects))
        if self._expected == (addresses, numbers):
            return None
        now = dict(_readings(self.reach, self.trace.uses_grad))
        if _ambient() != self.ambient:
            return "a hook, or torch's mode,"
        if not (changed := _difference(self.readings, now)):  # though a number may be a new object
            self.readings, self._held, self._expected = now, objects, (addresses, numbers)
            self._plain_expected = self._plain_values(), [*map(len, self._sized)]
        return changed

    def plain_values_hold(self) -> bool:
        """A quicker check, for when nothing can have touched a tensor, a module or our objects."""
        (values, sizes), now = self._plain_expected, self._plain_values()
        is_same = len(now) == len(values) and all(map(is_, now, values))
        return is_same and [*map(len, self._sized)] == sizes

    def _plain_values(self) -> list[Any]:
        return [
            *gc.get_referents(*self._plain),
            *map(call, self._getters, self._names),
            *chain(*self._keyed),
        ]

    def _glance(self) -> tuple[tuple[Any, ...], list[Any]]:
        """All that `_readings` has, in a few microseconds: this runs before every replay. The
        objects are compared by address, since `==` would call equal tensors the same."""
        tensors = self._tensors
        objects = (
            *gc.get_referents(*self._wholes),
            *map(call, self._getters, self._names),
            *chain(*self._keyed),
            *map(_GRAD, self._with_grad),
        )
        return objects, [
            *_ambient(),
            *map(len, self._sized),
            *map(Tensor.data_ptr, tensors),
            *map(Tensor.stride, tensors),
            *map(Tensor.numel, tensors),
            *map(_REQUIRES_GRAD, tensors),
        ]
