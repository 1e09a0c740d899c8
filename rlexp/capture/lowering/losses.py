"""The loss functions that torch has as single ops."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np  # for broadcast_shapes: torch's imports SymPy

from rlexp.capture.ir import (
    Expr,
    Graph,
    Ref,
    load,
)
from rlexp.capture.lowering import maths
from rlexp.capture.lowering.table import lowers

_MEAN, _SUM = 1, 2  # ATen's codes for how a loss is reduced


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
