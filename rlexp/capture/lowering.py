"""Turns each recorded ATen op into statements. Compound ops are written with the simple ones."""

import inspect
import math
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np  # for broadcast_shapes: torch's imports SymPy
import torch

from rlexp.capture import maths, products
from rlexp.capture.ir import (
    Expr,
    Graph,
    Ref,
    Statement,
    Unsupported,
    as_expr,
    checked,
    contiguous,
    load,
    where,
)
from rlexp.capture.pointwise import COMPARISONS, POINTWISE
from rlexp.capture.recorder import Op, Recording

DTYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool)
_LONGEST_CUMSUM = 64  # it takes a statement for each position
_MEAN, _SUM = 1, 2  # ATen's codes for how a loss is reduced

Lowering = Callable[..., Any]
LOWERINGS: dict[str, Lowering] = {
    "mm": products.matrix_product,
    "bmm": products.matrix_product,
    "addmm": products.addmm,
    "convolution": products.convolution,
    "convolution_backward": products.convolution_backward,
}


def lower(recording: Recording) -> list[Statement]:
    for buffer in recording.buffers.values():
        if buffer.dtype not in DTYPES:
            raise Unsupported(f"it uses {buffer.dtype}")
    graph = Graph(len(recording.buffers))
    for op in recording.ops:
        name = op.name if op.name.endswith("__") else op.name.removesuffix("_")
        if "out" in op.kwargs:
            raise Unsupported(f"it calls {name} with out=")
        if name in POINTWISE or name in COMPARISONS:
            _pointwise(graph, name, op)
        elif name in LOWERINGS:
            _call(name, LOWERINGS[name], graph, op.out, *op.args, **op.kwargs)
        else:
            raise Unsupported(f"there is no native version of torch's {name}")
    return graph.statements


def _call(name: str, function: Lowering, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError:
            raise Unsupported(f"there is no native version of this form of {name}") from None
        raise


def _common_dtype(operands: Sequence[Any]) -> torch.dtype:
    like = [
        torch.empty([1] * bool(x.shape), dtype=x.dtype) if isinstance(x, Ref) else x
        for x in (operands[0], operands[-1])
    ]
    return torch.result_type(*like)


def _pointwise(graph: Graph, name: str, op: Op) -> None:
    function, dtype = POINTWISE.get(name) or COMPARISONS[name], op.out.dtype
    if name in COMPARISONS:
        dtype = _common_dtype(op.args)
    elif name.startswith("logical"):
        dtype = torch.bool

    def convert(value: Any) -> Any:
        return as_expr(value, dtype) if isinstance(value, Ref | int | float) else value

    options = {key: convert(value) for key, value in op.kwargs.items()}
    graph.store(op.out, _call(name, function, *map(convert, op.args), **options))


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


# Making and moving data.

for _names, _value in {
    ("zero", "zeros", "zeros_like", "new_zeros", "empty", "empty_like", "new_empty"): 0,
    ("empty_strided", "new_empty_strided"): 0,
    ("ones", "ones_like", "new_ones"): 1,
}.items():
    lowers(*_names)(lambda g, out, *_, value=_value, **__: g.store(out, value))
lowers("clone", "_to_copy", "scalar_tensor")(lambda g, out, x, **_: g.store(out, x))
lowers("copy", "fill", "full", "full_like")(lambda g, out, _, x, *__, **___: g.store(out, x))


def _positions(shape: Sequence[int], axis: int) -> Expr:
    """Each point's index along `axis`."""
    return load(Ref(None, 0, tuple(shape), tuple(int(i == axis) for i in range(len(shape)))))


@lowers("literal")
def _literal(g: Graph, out: Ref, values: list[Any]) -> None:
    for position, value in enumerate(values):
        g.store(Ref(out.buffer, out.offset + position, (), ()), value)


@lowers("arange")
def _arange(g: Graph, out: Ref, start: Any, end: Any = None, step: Any = 1, **_: Any) -> None:
    counted = _positions(out.shape, 0).to(
        torch.float64 if out.dtype.is_floating_point else out.dtype
    )
    g.store(out, counted if end is None else counted * step + start)


@lowers("where")
def _where(g: Graph, out: Ref, condition: Ref, yes: Any, no: Any) -> None:
    g.store(out, where(load(condition).to(torch.bool), as_expr(yes, out.dtype), no))


lowers("masked_fill")(lambda g, out, x, mask, value: _where(g, out, mask, value, x))


@lowers("cat")
def _cat(g: Graph, out: Ref, parts: list[Ref], axis: int = 0) -> None:
    start = 0
    for part in (part for part in parts if prod(part.shape)):
        g.store(out.narrow(axis, start, part.shape[axis]), part)
        start += part.shape[axis]


@lowers("stack")
def _stack(g: Graph, out: Ref, parts: list[Ref], axis: int = 0) -> None:
    _cat(g, out, [part.with_axes([axis % len(out.shape)]) for part in parts], axis)


@lowers("flip")
def _flip(g: Graph, out: Ref, x: Ref, axes: list[int]) -> None:
    for axis in axes if x.shape else ():
        x = x.narrow(axis, x.shape[axis] - 1, x.shape[axis], step=-1)
    g.store(out, x)


@lowers("slice_backward")
def _slice_backward(g: Graph, out: Ref, x: Ref, _: Any, axis: int, *bounds: int) -> None:
    start, _, step = slice(*bounds).indices(out.shape[axis])
    g.store(out, 0)
    g.store(out.narrow(axis, start, x.shape[axis], step), x)


@lowers("select_backward")
def _select_backward(g: Graph, out: Ref, x: Ref, sizes: Any, axis: int, index: int) -> None:
    _slice_backward(g, out, x.with_axes([axis % len(sizes)]), sizes, axis, index, sizes[axis], 1)


# Indexing.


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
    if len(given) <= last - first:
        raise Unsupported("it indexes axes that aren't adjacent")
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


lowers("index")(lambda g, out, x, indices: g.store(out, load(*_indexed(x, indices))))


@lowers("index_put", "_index_put_impl")
def _index_put(
    g: Graph, out: Ref, x: Ref, indices: Any, values: Ref, add: bool = False, _: Any = None
) -> None:
    if out != x:
        g.store(out, x)
    view, offset = _indexed(out, indices)
    g.store(view, values, index=offset, accumulate=add)


def _along(x: Ref, axis: int, index: Ref) -> tuple[Ref, Expr]:
    if not (x.shape and index.shape):
        raise Unsupported("it gathers from a scalar")
    view = x.narrow(axis, 0, 1, step=0)._replace(shape=index.shape)
    return view, _offset(index, x, axis, wrap=False)


lowers("gather")(lambda g, out, x, axis, index, **_: g.store(out, load(*_along(x, axis, index))))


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


# Reductions.


def _axes(x: Ref, dims: Any) -> list[int]:
    dims = [dims] if isinstance(dims, int) else dims or range(len(x.shape))
    return [dim % len(x.shape) for dim in dims] if x.shape else []


def _with_kept_axes(out: Ref, x: Ref, axes: list[int]) -> Ref:
    return out if len(out.shape) == len(x.shape) else out.with_axes(axes)


def _reduction(kind: str, mean: bool = False, truth: bool = False) -> Lowering:
    def lowering(
        g: Graph, out: Ref, x: Ref, dims: Any = None, keep: bool = False, **_: Any
    ) -> None:
        axes = _axes(x, dims)
        total = g.reduce(kind, load(x).to(torch.bool if truth else out.dtype), x.shape, axes)
        count = prod(x.shape[axis] for axis in axes)
        g.store(_with_kept_axes(out, x, axes), total / count if mean else total)

    return lowering


lowers("sum")(_reduction("sum"))
lowers("mean")(_reduction("sum", mean=True))
lowers("amax")(_reduction("max"))
lowers("amin")(_reduction("min"))
lowers("any")(_reduction("max", truth=True))
lowers("all")(_reduction("min", truth=True))


def _extreme(kind: str, g: Graph, out: Any, x: Ref, dim: Any = None, keep: bool = False) -> None:
    """max and min; with a `dim`, also the first position of the extreme, or of a NaN."""
    if isinstance(out, Ref):
        return _reduction(kind)(g, out, x)
    axes, element = _axes(x, dim), load(x)
    best = g.reduce(kind, element, x.shape, axes)
    place = _positions(x.shape, axes[0]) if len(axes) == 1 else load(contiguous(None, x.shape))
    place = place.to(torch.int32) if prod(x.shape) < 2**31 - 1 else place
    found = where(element.eq(best) | element.ne(element), place, prod(x.shape))
    for target, value in zip(out, (best, g.reduce("min", found, x.shape, axes)), strict=True):
        if target:
            g.store(_with_kept_axes(target, x, axes), value)


for _kind in ("max", "min"):
    lowers(_kind)(lambda *args, kind=_kind: _extreme(kind, *args))
    lowers(f"arg{_kind}")(lambda g, out, *args, kind=_kind: _extreme(kind, g, [None, out], *args))


@lowers("cumsum")
def _cumsum(g: Graph, out: Ref, x: Ref, dim: int, **_: Any) -> None:
    if not x.shape or x.shape[dim] > _LONGEST_CUMSUM:
        raise Unsupported("it takes a long cumulative sum")
    previous = None
    for position in range(x.shape[dim]):  # in order, so that it never falls, even by rounding
        term = load(x.narrow(dim, position, 1)).to(out.dtype)
        previous = g.store(out.narrow(dim, position, 1), previous + term if previous else term)


def _shifted(g: Graph, x: Ref, dim: int) -> Expr:
    return load(x) - g.reduce("max", load(x), x.shape, _axes(x, dim))


@lowers("_softmax")
def _softmax(g: Graph, out: Ref, x: Ref, dim: int, _: bool) -> None:
    weights = g.keep(maths.exp(_shifted(g, x, dim)), x.shape)
    g.store(out, weights / g.reduce("sum", weights, x.shape, _axes(x, dim)))


@lowers("_log_softmax")
def _log_softmax(g: Graph, out: Ref, x: Ref, dim: int, _: bool) -> None:
    shifted = _shifted(g, x, dim)
    total = g.reduce("sum", maths.exp(shifted), x.shape, _axes(x, dim))
    g.store(out, shifted - g.keep(maths.log(total), total.data.shape))


@lowers("logsumexp")
def _logsumexp(g: Graph, out: Ref, x: Ref, dims: list[int], keep: bool = False) -> None:
    axes, element = _axes(x, dims), load(x).to(out.dtype)
    top = g.reduce("max", element, x.shape, axes)
    top = where(maths.absolute(top) < math.inf, top, 0)
    total = g.reduce("sum", maths.exp(element - top), x.shape, axes)
    g.store(_with_kept_axes(out, x, axes), maths.log(total) + top)


@lowers("_softmax_backward_data")
def _softmax_backward(g: Graph, out: Ref, grad: Ref, y: Ref, dim: int, _: Any) -> None:
    total = g.reduce("sum", load(grad) * load(y), y.shape, _axes(y, dim))
    g.store(out, load(y) * (load(grad) - total))


@lowers("_log_softmax_backward_data")
def _log_softmax_backward(g: Graph, out: Ref, grad: Ref, y: Ref, dim: int, _: Any) -> None:
    total = g.reduce("sum", load(grad), y.shape, _axes(y, dim))
    g.store(out, load(grad) - maths.exp(load(y)) * total)


# Losses.


def _loss(g: Graph, out: Ref, x: Ref, y: Ref, reduction: int, of: Callable[[Expr], Expr]) -> None:
    shape = np.broadcast_shapes(x.shape, y.shape)
    loss = of(load(x).to(out.dtype) - y)
    if reduction in (_MEAN, _SUM):
        loss = g.reduce("sum", loss, shape, range(len(shape)))
    g.store(out, loss / prod(shape) if reduction == _MEAN else loss)


@lowers("mse_loss")
def _mse(g: Graph, out: Ref, x: Ref, y: Ref, reduction: int = _MEAN) -> None:
    _loss(g, out, x, y, reduction, lambda error: error * error)


@lowers("huber_loss")
def _huber(g: Graph, out: Ref, x: Ref, y: Ref, reduction: int = _MEAN, delta: float = 1) -> None:
    def huber(error: Expr) -> Expr:
        bounded = maths.clamp(error, -delta, delta)
        return bounded * (error - 0.5 * bounded)

    _loss(g, out, x, y, reduction, huber)


@lowers("mse_loss_backward", "huber_loss_backward")
def _loss_backward(
    g: Graph, out: Ref, grad: Ref, x: Ref, y: Ref, reduction: int, delta: Any = None
) -> None:
    error = load(x).to(out.dtype) - y
    slope = 2 * error if delta is None else maths.clamp(error, -delta, delta)
    g.store(out, slope * grad * (1 / prod(x.shape) if reduction == _MEAN else 1))
