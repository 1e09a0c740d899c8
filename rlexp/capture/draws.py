"""Says which stream torch's random ops draw from, and sends them to our samplers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from rlexp.capture.dispatcher import in_other_ops
from rlexp.capture.samplers import SAMPLERS
from rlexp.core.randomness import GAMMA, Random

# A dispatch key that torch leaves free. Unlike a dispatch mode, it costs other ops nothing.
_KEY_NAME = "TESTING_ONLY_GenericMode"
_KEY = torch._C._dispatch_key_parse(_KEY_NAME)
_INVERSE_GAMMA = pow(GAMMA, -1, 2**64)


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


class TorchsStream(Random):
    """The default stream. Its place is kept as the seed of torch's own generator, so whatever
    seeds, saves or restores that does the same to this."""

    def __init__(self) -> None:
        super().__init__(0, torch.device("cpu"))
        self.array = self.counter.numpy()
        self.place = 0  # what `counter` holds, known without reading it

    def _torchs_place(self) -> int:
        return _signed(torch.default_generator.initial_seed() * _INVERSE_GAMMA)

    def _move_to(self, place: int) -> None:
        self.place = _signed(place)
        torch.default_generator.manual_seed(place * GAMMA % 2**64)

    def load(self) -> None:
        self.array[()] = self.place = self._torchs_place()

    def store(self) -> None:
        """After a replay has moved the counter."""
        if (place := int(self.array)) != self.place:
            self._move_to(place)

    def catch_up(self) -> None:
        """A function may wind torch's generator back, as activation checkpointing does."""
        if gap := _signed((place := self._torchs_place()) - self.place):
            self.counter.add_(gap)
            self.place = place

    def bits(self, shape: tuple[int, ...], count: int) -> Tensor:
        self.catch_up()
        drawn = super().bits(shape, count)
        self._move_to(self.place + drawn.numel())
        return drawn


class _Current(threading.local):
    stream: Random | None = None


DEFAULT, _current = TorchsStream(), _Current()


@contextmanager
def drawing_from(stream: Random) -> Iterator[None]:
    """Inside this block, torch's random ops on the CPU draw from `stream`."""
    _register_samplers()
    before, _current.stream = _current.stream, stream
    try:
        with torch._C._IncludeDispatchKeyGuard(_KEY):
            yield
    finally:
        _current.stream = before


def call_on_default_stream(function: Callable[..., Any], *arguments: Any) -> Any:
    """How the Python of every captured method is run."""
    with drawing_from(DEFAULT):
        return function(*arguments)


def _is_ours(args: Any, kwargs: Any) -> bool:
    return _current.stream is not None and not any(
        isinstance(x, torch.Generator)
        or (isinstance(x, Tensor) and (not x.is_cpu or x.is_complex()))
        for x in (*args, *kwargs.values())
    )


def _sample(op: Any, sampler: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    if not _is_ours(args, kwargs):
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEY)):
            return op(*args, **kwargs)
    kwargs.pop("generator", None)
    return sampler(_current.stream, *args, **kwargs)


@cache
def _kernels() -> dict[Any, Callable[..., Tensor]]:
    kernels: dict[Any, Callable[..., Tensor]] = {}
    for name, sampler in SAMPLERS.items():
        packet, _, overload = name.partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        kernels[op] = partial(_sample, op, sampler)
    return kernels


@cache
def _register_samplers() -> tuple[Any, ...]:
    """They stay registered for as long as the result is held."""
    others, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, _KEY_NAME)
    for op, kernel in _kernels().items():
        aten.impl(op, kernel, _KEY_NAME)
    return others, aten


def in_plain_ops(op: Any, args: Any, kwargs: Any) -> Callable[..., Any] | None:
    """For a recorder: what to call in place of a random op. `rand` and its like are written with
    those that have samplers."""
    if torch.Tag.nondeterministic_seeded not in op.tags or not _is_ours(args, kwargs):
        return None
    return _kernels().get(op) or in_other_ops(op)
