"""Matrix products and convolutions, as sums of products over strided views."""

from collections.abc import Sequence
from typing import Any

import torch

from rlexp.capture.ir import Expr, Graph, Product, Ref, Unsupported, as_expr, load
from rlexp.capture.lowering.table import lowers


def _contract(g: Graph, out: Ref, left: Ref, right: Ref, bias: Ref | None = None) -> None:
    """Both operands have the axes of `out`, and then the axes to sum over."""
    rank = len(out.shape)
    depth = left.shape[rank:]
    if 0 in depth:
        raise Unsupported("it multiplies matrices that are empty")
    shape = (*out.shape, *depth)
    pairs = list(zip(left.strides_over(shape), right.strides_over(shape), strict=True))
    kept = len(out.strides_over(out.shape))
    outer, inner = pairs[:kept], pairs[kept:]
    # The tiled kernel needs an axis that only one operand moves along. A matrix times a vector
    # has one, but is quicker as row-by-row sums if the rows lie together.
    tiled = any(0 in pair for pair in outer) and not (kept == 1 and inner == [(1, 1)])
    if inner and tiled and out.dtype.is_floating_point:
        value = Expr("product", out.dtype, data=Product(left, right, depth))
    else:
        total = g.reduce("sum", load(left) * right, shape, range(rank, len(shape)))
        value = load(total.data.view(*range(rank)))
    g.store(out, value + bias if bias else value)


@lowers("mm", "bmm")
def matrix_product(g: Graph, out: Ref, left: Ref, right: Ref, bias: Ref | None = None) -> None:
    batch = range(len(out.shape) - 2)
    _contract(g, out, left.view(*batch, -2, None, -1), right.view(*batch, None, -1, -2), bias)


@lowers("addmm")
def addmm(g: Graph, out: Ref, bias: Ref, left: Ref, right: Ref) -> None:
    matrix_product(g, out, left, right, bias)


class _Windows:
    """The geometry of a 2-D convolution."""

    def __init__(self, x: Ref, weight: Ref, *options: Any) -> None:
        stride, padding, dilation, transposed, _, groups = options
        if len(x.shape) != 4 or transposed or groups != 1:
            raise Unsupported("there is no native version of this form of convolution")
        self.stride, self.padding, self.dilation = (
            (v * 2)[:2] for v in (stride, padding, dilation)
        )
        self.kernel = weight.shape[2:]

    def padded(self, g: Graph, x: Ref) -> tuple[Ref, Ref]:
        """Zeros with room for the padding, and their inner part."""
        (batch, channels, height, width), (above, beside) = x.shape, self.padding
        shape = [batch, height + 2 * above, width + 2 * beside, channels]
        whole = g.temporary(shape, x.dtype).view(0, 3, 1, 2)
        g.store(whole, 0)
        return whole, whole.narrow(2, above, height).narrow(3, beside, width)

    def over_input(self, g: Graph, x: Ref, sides: Sequence[int]) -> Ref:
        if any(self.padding):
            whole, inner = self.padded(g, x)
            g.store(inner, x)
            x = whole
        return self.over(x, sides)

    def over(self, x: Ref, sides: Sequence[int]) -> Ref:
        """x as (batch, channel, row, column, kernel row, kernel column)."""
        steps = [*self.stride, *self.dilation]
        strides = [step * stride for step, stride in zip(steps, x.strides[2:] * 2, strict=True)]
        return Ref(
            x.buffer, x.offset, (*x.shape[:2], *sides, *self.kernel), (*x.strides[:2], *strides)
        )


@lowers("convolution")
def convolution(g: Graph, out: Ref, x: Ref, weight: Ref, bias: Ref | None, *options: Any) -> None:
    windows = _Windows(x, weight, *options).over_input(g, x, out.shape[2:])
    filters = weight.view(None, 0, None, None, 1, 2, 3)
    _contract(
        g, out, windows.view(0, None, 2, 3, 1, 4, 5), filters, bias and bias.view(0, None, None)
    )


@lowers("convolution_backward")
def convolution_backward(
    g: Graph, out: Any, grad: Ref, x: Ref, weight: Ref, _: Any, *options: Any
) -> None:
    geometry, sides = _Windows(x, weight, *options[:-1]), grad.shape[2:]
    of_x, of_weight, of_bias = out
    if of_x:
        whole, inner = geometry.padded(g, x)
        windows = geometry.over(whole, sides).view(0, 2, 3, 4, 5, 1)
        spread = g.temporary(windows.shape, x.dtype)
        filters = weight.view(None, None, None, 2, 3, 1, 0)
        _contract(g, spread, grad.view(0, 2, 3, None, None, None, 1), filters)
        # Windows overlap, so this is a scatter, though it has no index.
        g.store(windows, spread, index=as_expr(0, torch.int64), accumulate=True)
        g.store(of_x, inner)
    if of_weight:
        windows = geometry.over_input(g, x, sides).view(None, 1, 4, 5, 0, 2, 3)
        _contract(g, of_weight, windows, grad.view(1, None, None, None, 0, 2, 3))
    if of_bias:
        g.store(
            of_bias.view(None, 0, None, None), g.reduce("sum", load(grad), grad.shape, (0, 2, 3))
        )
