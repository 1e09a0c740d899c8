"""Ops that read or write at computed positions. Every index is checked."""

from typing import Any

import numpy as np  # for broadcast_shapes: torch's imports SymPy
import torch

from rlexp.capture.ir import (
    Expr,
    Graph,
    Ref,
    Unsupported,
    as_expr,
    checked,
    load,
    where,
)
from rlexp.capture.lowering.table import lowers


def _offset(index: Ref, x: Ref, axis: int, wrap: bool) -> Expr:
    if index.dtype not in (torch.int64, torch.int32):
        raise Unsupported("it indexes with a mask, so its shapes vary")
    position, size = load(index).to(torch.int64), x.shape[axis]
    if wrap:
        position = where(position < 0, position + size, position)
    return checked(position, (position >= 0) & (position < size), 0) * x.strides[axis]


def _indexed(x: Ref, indices: list[Ref | None]) -> tuple[Ref, Expr]:
    """x[indices], as a view that the indices don't move, and the offset that they add."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    first, last = min(given), max(given)
    if len(given) <= last - first:  # they aren't adjacent, so their axes come first
        others = (axis for axis in range(len(x.shape)) if axis not in given)
        return _indexed(x.view(*given, *others), [*given.values()])
    shape, after = (
        np.broadcast_shapes(*(i.shape for i in given.values())),
        len(x.shape) - last - 1,
    )
    offsets = [
        _offset(index.view(*range(len(index.shape)), *[None] * after), x, axis, wrap=True)
        for axis, index in given.items()
    ]
    strides = (*x.strides[:first], *[0] * len(shape), *x.strides[last + 1 :])
    view = Ref(x.buffer, x.offset, (*x.shape[:first], *shape, *x.shape[last + 1 :]), strides)
    return view, sum(offsets[1:], offsets[0])


lowers("index", "_unsafe_index")(
    lambda g, out, x, indices: g.store(out, load(*_indexed(x, indices)))
)


@lowers("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(
    g: Graph, out: Ref, x: Ref, indices: Any, values: Ref, add: bool = False, _: Any = None
) -> None:
    if out != x:
        g.store(out, x)
    view, offset = _indexed(out, indices)
    g.store(view, values, index=offset, accumulate=add)


@lowers("index_fill")  # which is x[index] = number, in torch 2.16
def _index_fill(g: Graph, out: Ref, x: Ref, axis: int, index: Ref, value: Any) -> None:
    if not x.shape:
        raise Unsupported("it indexes a scalar")
    _index_put(g, out, x, [*[None] * (axis % len(x.shape)), index], value)


def _along(x: Ref, axis: int, index: Ref) -> tuple[Ref, Expr]:
    if not (x.shape and index.shape):
        raise Unsupported("it gathers from a scalar")
    view = x.narrow(axis, 0, 1, step=0)._replace(shape=index.shape)
    return view, _offset(index, x, axis, wrap=False)


lowers("gather")(lambda g, out, x, axis, index, **_: g.store(out, load(*_along(x, axis, index))))


@lowers("index_select")
def _index_select(g: Graph, out: Ref, x: Ref, axis: int, index: Ref) -> None:
    index = index if index.shape else index.view(None)
    spread = index.view(*(0 if i == axis % len(x.shape) else None for i in range(len(x.shape))))
    view, offset = _along(x, axis, spread)
    g.store(out, load(view._replace(shape=out.shape), offset))


@lowers("unfold_backward")
def _unfold_backward(g: Graph, out: Ref, grad: Ref, _: Any, axis: int, __: int, step: int) -> None:
    strides = (*out.narrow(axis, 0, 1, step).strides, out.strides[axis])
    g.store(out, 0)
    windows = Ref(out.buffer, out.offset, grad.shape, strides)
    g.store(windows, grad, index=as_expr(0, torch.int64), accumulate=True)


@lowers("scatter")
def _scatter(
    g: Graph, out: Ref, x: Ref, axis: int, index: Ref, source: Any, add: bool = False
) -> None:
    if out != x:
        g.store(out, x)
    view, offset = _along(out, axis, index)
    source = source._replace(shape=index.shape) if isinstance(source, Ref) else source
    g.store(view, source, index=offset, accumulate=add)


lowers("scatter_add")(lambda *args: _scatter(*args, add=True))
