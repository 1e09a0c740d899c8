"""What recorded ops become: statements that store an expression at every point of a shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import torch


class Unsupported(Exception):
    """The function has to run in eager torch. The message completes "because ..."."""


class Buffer(NamedTuple):
    number: int
    dtype: torch.dtype
    size: int
    external: bool  # it outlives the call


class Ref(NamedTuple):
    """A tensor. Without a buffer, each element is its own position: that is how to count."""

    buffer: Any
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def dtype(self) -> torch.dtype:
        return self.buffer.dtype if self.buffer else torch.int64

    def view(self, *axes: int | None) -> "Ref":
        """These axes in this order. None adds one of size 1."""
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        strides = tuple(0 if axis is None else self.strides[axis] for axis in axes)
        return self._replace(shape=shape, strides=strides)

    def narrow(self, axis: int, start: int, size: int, step: int = 1) -> "Ref":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = size, strides[axis] * step
        return Ref(self.buffer, self.offset + start * self.strides[axis], (*shape,), (*strides,))

    def with_axes(self, added: Sequence[int]) -> "Ref":
        """With axes of size 1 at the positions `added`."""
        own = iter(range(len(self.shape)))
        rank = len(self.shape) + len(added)
        return self.view(*(None if axis in added else next(own) for axis in range(rank)))

    def strides_over(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Its strides when broadcast to `shape`, for the axes that are longer than 1."""
        own = [stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        own = ([0] * len(shape) + own)[len(own) :]
        return tuple(stride for stride, size in zip(own, shape, strict=True) if size > 1)

    def overlaps(self, other: "Ref") -> bool:
        (low, high), (other_low, other_high) = self._extent(), other._extent()
        return low <= other_high and other_low <= high

    def _extent(self) -> tuple[int, int]:
        spans = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(s for s in spans if s < 0), sum(s for s in spans if s > 0)
        return self.offset + low, self.offset + high


class Op(NamedTuple):
    """A recorded ATen op, with a Ref in place of each tensor."""

    name: str
    out: Any
    args: list[Any]
    kwargs: dict[str, Any]
    overload: Any = None


def contiguous(buffer: Buffer | None, shape: Sequence[int]) -> Ref:
    return Ref(buffer, 0, tuple(shape), tuple(prod(shape[i + 1 :]) for i in range(len(shape))))


def _operator(op: str, swap: bool = False, dtype: torch.dtype | None = None) -> Any:
    def apply(self: "Expr", other: Any) -> "Expr":
        operands = (self, as_expr(other, self.dtype))
        return Expr(op, dtype or self.dtype, operands[::-1] if swap else operands)

    return apply


class Expr:
    """A node of arithmetic. `data` is a constant's value, a load's Ref, or a product's."""

    def __init__(self, op: str, dtype: torch.dtype, args: tuple = (), data: Any = None) -> None:
        self.op, self.dtype, self.args, self.data = op, dtype, args, data

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt", dtype=torch.bool), _operator("lt", True, torch.bool)
    __le__, __ge__ = _operator("le", dtype=torch.bool), _operator("le", True, torch.bool)
    eq, ne = _operator("eq", dtype=torch.bool), _operator("ne", dtype=torch.bool)
    rem = _operator("rem")  # with the sign of the dividend, as in C

    def __neg__(self) -> "Expr":
        return self * -1

    def __invert__(self) -> "Expr":
        return self ^ (True if self.dtype == torch.bool else -1)

    def to(self, dtype: torch.dtype) -> "Expr":
        if self.dtype.is_floating_point and dtype in (torch.uint8, torch.int8, torch.int16):
            return self.to(torch.int32).to(dtype)  # so that it wraps round, as in torch
        return self if dtype == self.dtype else Expr("cast", dtype, (self,))

    def bits_as(self, dtype: torch.dtype) -> "Expr":
        return Expr("bitcast", dtype, (self,))

    def call(self, intrinsic: str, *others: "Expr") -> "Expr":
        return Expr("call", self.dtype, (self, *others), intrinsic)

    def in_c(self, function: str, *others: "Expr") -> "Expr":
        """By the C library's function for doubles, one number at a time."""
        operands = tuple(x.to(torch.float64) for x in (self, *others))
        return Expr("c", torch.float64, operands, function).to(self.dtype)

    def nodes(self, seen: set[int]) -> Iterator["Expr"]:
        if id(self) not in seen:
            seen.add(id(self))
            yield self
            for arg in self.args:
                yield from arg.nodes(seen)


def load(ref: Ref, index: Expr | None = None) -> Expr:
    """`index` is a further offset, in elements, that is computed at run time."""
    return Expr("load", ref.dtype, () if index is None else (index,), ref)


def as_expr(value: Any, dtype: torch.dtype) -> Expr:
    if isinstance(value, Ref | Expr):
        return (load(value) if isinstance(value, Ref) else value).to(dtype)
    return Expr("const", dtype, data=value)


def where(condition: Expr, yes: Any, no: Any) -> Expr:
    dtype = (yes if isinstance(yes, Expr) else no).dtype
    return Expr("select", dtype, (condition, as_expr(yes, dtype), as_expr(no, dtype)))


def rarely(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """As `where`, but `yes` is computed only when it is needed."""
    return Expr("rarely", no.dtype, (condition, no, yes))


def checked(value: Expr, valid: Expr, otherwise: int) -> Expr:
    """`value`; where it isn't valid, something harmless, and the call reports an error."""
    return where(Expr("require", torch.bool, (valid,)), value, otherwise)


SPARSE_STRIP = 64  # columns that a sparse product works on at once


class Product(NamedTuple):
    """Σ left * right over the `depth` axes, which follow the statement's own in both Refs."""

    left: Ref
    right: Ref
    depth: tuple[int, ...]
    sparse: bool = False  # `left` is a matrix with many zeros, and each of its rows lies together


class Access(NamedTuple):
    """How a statement's loops walk through memory. Equal accesses meet the same element."""

    buffer: Any
    offset: int
    strides: tuple[int, ...]


class Touch(NamedTuple):
    ref: Ref
    access: Access | None  # None if not once for each point: gathered, reduced or multiplied


@dataclass(frozen=True, eq=False)
class Statement:
    shape: tuple[int, ...]
    out: Ref
    value: Expr
    reduce: str | None = None  # sum, prod, max or min, over the axes where `out` has size 1
    scan: int | None = None  # or else along this axis, storing the result so far at each point
    index: Expr | None = None  # scatter: a further offset into `out`
    accumulate: bool = False  # scatter by adding

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size for size in self.shape if size > 1)

    def access(self, ref: Ref, depth: Sequence[int] = ()) -> Access:
        return Access(ref.buffer, ref.offset, ref.strides_over((*self.shape, *depth)))

    @cached_property
    def nodes(self) -> list[Expr]:
        seen: set[int] = set()
        return [*self.value.nodes(seen), *(self.index.nodes(seen) if self.index else ())]

    @cached_property
    def reduced(self) -> tuple[bool, ...] | None:
        """For each of `sizes`, whether it is combined along."""
        if self.scan is not None:
            return tuple(i == self.scan for i, size in enumerate(self.shape) if size > 1)
        return tuple(not s for s in self.access(self.out).strides) if self.reduce else None

    @cached_property
    def is_check(self) -> bool:
        return self.value.op == "require"

    @cached_property
    def product(self) -> Product | None:
        return next((node.data for node in self.nodes if node.op == "product"), None)

    @cached_property
    def reads(self) -> list[Touch]:
        loads = [node for node in self.nodes if node.op == "load" and node.data.buffer]
        reads = [self._touch(node.data, bool(node.args)) for node in loads]
        reads += [Touch(ref, None) for ref in self.product[:2]] if self.product else []
        return [*reads, self.write] if self.accumulate else reads

    @cached_property
    def write(self) -> Touch:
        return Touch(self.out, None) if self.reduce else self._touch(self.out, bool(self.index))

    def _touch(self, ref: Ref, indexed: bool) -> Touch:
        if indexed:  # it could be anywhere in the buffer
            return Touch(contiguous(ref.buffer, [ref.buffer.size]), None)
        return Touch(ref, self.access(ref))


class Graph:
    """Collects statements."""

    def __init__(self, numbers: Iterator[int], skips_zeros: bool) -> None:
        self.statements: list[Statement] = []
        self.numbers = numbers  # for new buffers
        self.skips_zeros = skips_zeros  # whether products may be sparse
        self.rectified: set[Buffer] = set()  # the results of ReLUs, and their gradients

    def temporary(self, shape: Sequence[int], dtype: torch.dtype) -> Ref:
        return contiguous(Buffer(next(self.numbers), dtype, prod(shape), external=False), shape)

    def store(self, out: Ref, value: Any, shape: Sequence[int] | None = None, **how: Any) -> Expr:
        shape = out.shape if shape is None else tuple(shape)
        if 0 not in shape:
            self.statements.append(Statement(shape, out, as_expr(value, out.dtype), **how))
        return load(out)

    def keep(self, value: Expr, shape: Sequence[int]) -> Expr:
        """Compute `value` once, for use in several statements."""
        return self.store(self.temporary(shape, value.dtype), value)

    def reduce(self, kind: str, value: Expr, shape: Sequence[int], axes: Sequence[int]) -> Expr:
        """The result keeps the reduced axes, with size 1."""
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        if 0 in shape and 0 not in kept:
            raise Unsupported("it reduces an empty tensor")
        how = {"reduce": kind} if kept != tuple(shape) else {}
        return self.store(self.temporary(kept, value.dtype), value, shape, **how)


def positions(shape: Sequence[int], axis: int) -> Expr:
    """Each point's index along `axis`."""
    return load(Ref(None, 0, tuple(shape), tuple(int(i == axis) for i in range(len(shape)))))
