"""Ops that combine elements along axes."""

import math
from functools import partial
from math import prod
from typing import Any

import torch

from rlexp.capture.ir import (
    Expr,
    Graph,
    Ref,
    Unsupported,
    contiguous,
    load,
    positions,
    where,
)
from rlexp.capture.lowering import maths
from rlexp.capture.lowering.table import Lowering, lowers

_LONGEST_SORT = 128  # by comparing every pair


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
lowers("prod")(_reduction("prod"))
lowers("mean")(_reduction("sum", mean=True))
lowers("amax")(_reduction("max"))
lowers("amin")(_reduction("min"))
lowers("any")(_reduction("max", truth=True))
lowers("all", "_is_all_true")(_reduction("min", truth=True))


def _extreme(kind: str, g: Graph, out: Any, x: Ref, dim: Any = None, keep: bool = False) -> None:
    """max and min; with a `dim`, also the first position of the extreme, or of a NaN."""
    if isinstance(out, Ref):
        return _reduction(kind)(g, out, x)
    axes, element = _axes(x, dim), load(x)
    best = g.reduce(kind, element, x.shape, axes)
    place = positions(x.shape, axes[0]) if len(axes) == 1 else load(contiguous(None, x.shape))
    place = place.to(torch.int32) if prod(x.shape) < 2**31 - 1 else place
    found = where(element.eq(best) | element.ne(element), place, prod(x.shape))
    for target, value in zip(out, (best, g.reduce("min", found, x.shape, axes)), strict=True):
        if target:
            g.store(_with_kept_axes(target, x, axes), value)


for _kind in ("max", "min"):
    lowers(_kind)(lambda *args, kind=_kind: _extreme(kind, *args))
    lowers(f"arg{_kind}")(lambda g, out, *args, kind=_kind: _extreme(kind, g, [None, out], *args))


@lowers("_assert_async")
def _assert(g: Graph, _: Any, holds: Ref, *__: Any) -> None:
    g.keep(Expr("require", torch.bool, (load(holds).to(torch.bool),)), holds.shape)


def _scan(kind: str, g: Graph, out: Ref, x: Ref, dim: int, **_: Any) -> None:
    """In order, so that a sum of probabilities never falls, even by rounding."""
    how = {"reduce": kind, "scan": dim % len(x.shape)} if x.shape and x.shape[dim] > 1 else {}
    result = g.temporary(out.shape, out.dtype) if x.buffer == out.buffer else out
    g.store(result, x, None, **how)
    if result != out:
        g.store(out, result)


lowers("cumsum")(partial(_scan, "sum"))
lowers("cumprod")(partial(_scan, "prod"))


@lowers("sort")
def _sort(g: Graph, out: Any, x: Ref, dim: int = -1, descending: bool = False, **_: Any) -> None:
    """An element's place is the number of those that go before it. NaN counts as the largest."""
    if not x.shape or x.shape[dim] > _LONGEST_SORT:
        raise Unsupported("it sorts a scalar")
    rank = len(x.shape)
    order = [*(axis for axis in range(rank) if axis != dim % rank), dim % rank]
    x, values, indices = (ref.view(*order) for ref in (x, *out))
    own, other = load(x.with_axes([rank])), load(x.with_axes([rank - 1]))
    low, high = (own, other) if descending else (other, own)
    pairs = (*x.shape, x.shape[-1])
    earlier = positions(pairs, rank).to(torch.int32) < positions(pairs, rank - 1).to(torch.int32)
    before = where(earlier, (low <= high) | high.ne(high), ~(high <= low) & low.eq(low))
    place = load(g.reduce("sum", before.to(torch.int32), pairs, [rank]).data.view(*range(rank)))
    for target, value in ((values, x), (indices, positions(x.shape, rank - 1))):
        start = target.narrow(rank - 1, 0, x.shape[-1], step=0)
        g.store(start, value, index=place.to(torch.int64) * target.strides[-1])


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


@lowers("native_layer_norm")
def _layer_norm(g: Graph, out: Any, x: Ref, shape: Any, weight: Any, bias: Any, eps: float) -> None:
    axes = range(len(x.shape) - len(shape), len(x.shape))
    centred = load(x) - g.store(out[1], g.reduce("sum", load(x), x.shape, axes) / prod(shape))
    variance = g.reduce("sum", centred * centred, x.shape, axes) / prod(shape)
    result = centred * g.store(out[2], 1 / (variance + eps).call("sqrt"))
    result = result * weight if weight else result
    g.store(out[0], result + bias if bias else result)


@lowers("native_layer_norm_backward")
def _layer_norm_backward(g: Graph, out: Any, grad: Ref, x: Ref, shape: Any, *saved: Any) -> None:
    (mean, inverse_std, weight, *_), rows = saved, range(len(x.shape) - len(shape))
    axes, normal = range(len(rows), len(x.shape)), (load(x) - mean) * inverse_std
    if out[0]:
        slope = load(grad) * weight if weight else load(grad)
        level, tilt = (g.reduce("sum", term, x.shape, axes) for term in (slope, slope * normal))
        g.store(out[0], (slope - (level + normal * tilt) * (1 / prod(shape))) * inverse_std)
    for target, term in zip(out[1:], (load(grad) * normal, load(grad)), strict=True):
        if target:
            g.store(target.with_axes(rows), g.reduce("sum", term, x.shape, rows))
