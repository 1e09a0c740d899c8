"""Matrix products and convolutions, as sums of products over strided views."""

from collections.abc import Sequence
from typing import Any

import torch

from rlexp.capture.ir import SPARSE_STRIP, Expr, Graph, Product, Ref, Unsupported, as_expr, load
from rlexp.capture.lowering.table import lowers

_SMALLEST_SPARSE = 32
_LINE = 16  # numbers in a cache line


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


def _is_worth_skipping_zeros(g: Graph, out: Ref, left: Ref) -> bool:
    if not (g.skips_zeros and left.buffer in g.rectified and out.dtype == torch.float32):
        return False
    wasted = -out.shape[-1] % SPARSE_STRIP / max(out.shape[-1], 1)
    return (
        len(out.shape) == 2 and min(*left.shape, out.shape[1]) >= _SMALLEST_SPARSE and wasted < 0.15
    )


def _with_rows_together(g: Graph, x: Ref) -> Ref:
    if x.strides[1] == 1:
        return x
    rows, columns = x.shape
    # Longer rows, so that they don't compete for cache sets; and a line of each at a time.
    copy = g.temporary((rows, columns + _LINE), x.dtype).narrow(1, 0, columns)
    whole = columns - columns % _LINE

    def in_lines(ref: Ref) -> Ref:
        across, along = ref.strides
        return ref._replace(
            shape=(whole // _LINE, rows, _LINE), strides=(_LINE * along, across, along)
        )

    g.store(in_lines(copy), in_lines(x))
    g.store(copy.narrow(1, whole, columns - whole), x.narrow(1, whole, columns - whole))
    return copy


@lowers("mm", "bmm")
def matrix_product(g: Graph, out: Ref, left: Ref, right: Ref, bias: Ref | None = None) -> None:
    if _is_worth_skipping_zeros(g, out, left):
        operands = _with_rows_together(g, left).view(0, None, 1), right.view(None, 1, 0)
        value = Expr("product", out.dtype, data=Product(*operands, left.shape[1:], sparse=True))
        g.store(out, value + bias if bias else value)
        return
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
