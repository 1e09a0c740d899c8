"""Ops that make, copy and join tensors."""

from math import prod
from typing import Any

import torch

from rlexp.capture.ir import (
    Graph,
    Ref,
    as_expr,
    load,
    positions,
    where,
)
from rlexp.capture.lowering.table import lowers

for _names, _value in {
    ("zero", "zeros", "zeros_like", "new_zeros", "empty", "empty_like", "new_empty"): 0,
    ("empty_strided", "new_empty_strided", "empty_permuted"): 0,
    ("ones", "ones_like", "new_ones"): 1,
}.items():
    lowers(*_names)(lambda g, out, *_, value=_value, **__: g.store(out, value))
lowers("clone", "_to_copy", "scalar_tensor")(lambda g, out, x, **_: g.store(out, x))
lowers("new_full")(lambda g, out, _, __, x, **___: g.store(out, x))
lowers("copy", "fill", "full", "full_like")(lambda g, out, _, x, *__, **___: g.store(out, x))


@lowers("literal")
def _literal(g: Graph, out: Ref, values: list[Any]) -> None:
    for position, value in enumerate(values):
        g.store(Ref(out.buffer, out.offset + position, (), ()), value)


@lowers("arange")
def _arange(g: Graph, out: Ref, start: Any, end: Any = None, step: Any = 1, **_: Any) -> None:
    counted = positions(out.shape, 0).to(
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
