"""ATen ops written with simpler ones, where torch has no such version, or only a slow one."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn.grad import conv2d_input, conv2d_weight

aten = torch.ops.aten
_LARGEST_FACTORISED = 32  # rows; each takes statements of its own


def _variance(x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim=keepdim)
    return squares / max(
        x.numel() // squares.numel() - (1 if correction is None else correction), 0
    )


def _with_mean(spread: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda x, dim=None, **how: (spread(x, dim, **how), x.mean(dim))


def _put_where(x: Tensor, indices: Any, values: Tensor, add: bool = False, _: Any = None) -> Tensor:
    """x[mask] = values, if they are the same for each place that the mask picks."""
    *skipped, mask = indices
    after = x.dim() - len(skipped) - mask.dim()
    if mask.dtype != torch.bool or any(index is not None for index in skipped):
        raise NotImplementedError
    values = values.reshape(values.shape[max(values.dim() - after, 0) :])
    return torch.where(mask[(..., *[None] * after)], x + values if add else values, x)


def _search(table: Tensor, x: Any, right: bool = False, side: Any = None, **how: Any) -> Tensor:
    if how.get("sorter") is not None:
        table = table.gather(-1, how["sorter"])
    x, size = torch.as_tensor(x), table.shape[-1]
    x = x.reshape(*table.shape[:-1], -1)
    found = torch.zeros_like(x, dtype=torch.int64)
    for bit in reversed(range(size.bit_length())):  # by halving
        further = found + 2**bit
        entry = table.gather(-1, further.clamp(max=size) - 1)
        too_far = entry > x if right or side == "right" else entry >= x
        found = torch.where(too_far | (further > size), found, further)
    return found


def _long_sort(x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> Any:
    """Batcher's bitonic network. It sorts positions too, which keeps ties in their order."""
    x, size = x.movedim(dim, -1), x.shape[dim]
    levels = (size - 1).bit_length()
    keys = F.pad(x, (0, 2**levels - size))
    places = torch.arange(2**levels, dtype=torch.int32).expand_as(keys)
    for level in range(levels):
        for bit in reversed(range(level + 1)):
            (a, b), (i, j) = (t.unflatten(-1, (-1, 2, 2**bit)).unbind(-2) for t in (keys, places))
            if bit == level:
                b, j = b.flip(-1), j.flip(-1)
            low, high = (b, a) if descending else (a, b)
            in_order = torch.where(
                i < j, (low <= high) | high.isnan(), ~(high <= low) & (low == low)
            )
            in_order = torch.where((i < size) & (j < size), in_order, i < j)  # padding goes last
            keys, places = (
                torch.stack([p.where(in_order, q), q.where(in_order, p)], -2).flatten(-3)
                for p, q in ((a, b), (i, j))
            )
    return [t[..., :size].movedim(-1, dim) for t in (keys, places)]


def _top(x: Tensor, k: int, dim: int = -1, largest: bool = True, _: bool = True) -> Any:
    return [part.narrow(dim, 0, k) for part in x.sort(dim=dim, descending=largest, stable=True)]


def _median(x: Tensor, dim: int | None = None, _: bool = False) -> Any:
    if dim is None:
        return _median(x.flatten(), 0)[0]
    middle = torch.where(x.isnan().any(dim, True), x.shape[dim] - 1, (x.shape[dim] - 1) // 2)
    return [part.gather(dim, middle) for part in x.sort(dim=dim, stable=True)]


def _kth(x: Tensor, k: int, dim: int = -1, _: bool = False) -> Any:
    return [part.select(dim, k - 1) for part in x.sort(dim=dim, stable=True)]


def _cholesky(x: Tensor, upper: bool = False, check_errors: bool = False) -> Any:
    """Column by column. Also, for each matrix, 0 if it is positive definite."""
    if x.shape[-1] > _LARGEST_FACTORISED:
        raise NotImplementedError
    rest, columns = x.mT if upper else x, []
    for i in range(x.shape[-1]):
        column = (rest[..., i] / rest[..., i, i, None].sqrt()).where(
            torch.arange(x.shape[-1]) >= i, 0
        )
        rest = rest - column[..., None] * column[..., None, :]
        columns.append(column)
    factor = torch.stack(columns, -2 if upper else -1)
    failed = ~(factor.diagonal(0, -2, -1) > 0)
    if check_errors:
        torch._assert_async(~failed.any())
    return factor, failed.any(-1) * (failed.int().argmax(-1) + 1)


def _solve_triangular(
    a: Tensor, b: Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if not left:
        return _solve_triangular(a.mT, b.mT, not upper, True, unitriangular).mT
    if (size := a.shape[-1]) > _LARGEST_FACTORISED:
        raise NotImplementedError
    rows = {}
    for i in reversed(range(size)) if upper else range(size):
        rows[i] = b[..., i, :] / (torch.ones_like if unitriangular else torch.clone)(
            a[..., i, i, None]
        )
        b = b - a[..., i, None] * rows[i][..., None, :]
    return torch.stack([rows[i] for i in range(size)], -2)


def _pair(sizes: Any) -> list[int]:
    return ([sizes] * 2 if isinstance(sizes, int) else [*sizes] * 2)[:2]


def _windows(
    x: Tensor, kernel: Any, stride: Any, padding: Any, ceil: bool, *fills: float
) -> Tensor:
    """Those of a pooling, flat along a new last axis. `fills` are for the padding, and beyond."""
    kernel, stride, padding = _pair(kernel), _pair(stride or kernel), _pair(padding)
    if any(padding):
        x = F.pad(x, [padding[1]] * 2 + [padding[0]] * 2, value=fills[0])
    if ceil:  # a last window may hang over the edge, if it starts before the padding
        sides = zip(x.shape[-2:], kernel, stride, padding, strict=True)
        below, beside = (min((k - n) % step, k - pad - 1) for n, k, step, pad in sides)
        x = F.pad(x, [0, beside, 0, below], value=fills[1])
    return x.unfold(-2, kernel[0], stride[0]).unfold(-2, kernel[1], stride[1]).flatten(-2)


def _max_pool(
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil: bool = False,
) -> Any:
    if _pair(dilation) != [1, 1]:
        raise NotImplementedError
    places = torch.arange(x.shape[-2] * x.shape[-1]).view(x.shape[-2:])
    windows = _windows(x, kernel, stride, padding, ceil, -math.inf, -math.inf)
    values, best = windows.max(-1, keepdim=True)
    places = _windows(places, kernel, stride, padding, ceil, 0, 0)
    return values, places.expand_as(windows).gather(-1, best)


def _max_pool_backward(grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
    zeros = x.new_zeros(*x.shape[:-2], x.shape[-2] * x.shape[-1])
    return zeros.scatter_add_(-1, rest[-1].flatten(-2), grad.flatten(-2))


def _average_pool(
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    counted = _windows(x.new_ones(x.shape[-2:]), kernel, stride, padding, ceil, counts_padding, 0)
    return _windows(x, kernel, stride, padding, ceil, 0, 0).sum(-1) / (divisor or counted.sum(-1))


def _adaptive_average_pool(x: Tensor, sides: Sequence[int]) -> Tensor:
    for side in reversed(sides):  # the columns, and then the rows
        cells, size = torch.arange(side), x.shape[-1]
        entries = torch.arange(size)[:, None]
        inside = (entries >= cells * size // side) & (entries < -(-(cells + 1) * size // side))
        x = (x @ (inside.to(x.dtype) / inside.sum(0))).mT
    return x


def _slope(forward: Callable[..., Tensor], grad: Tensor, x: Tensor, *args: Any) -> Tensor:
    with torch.enable_grad():
        result = forward(x := x.detach().requires_grad_(), *args)
        return torch.autograd.grad((result * grad).sum(), x)[0]


def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    """One that is 1-D, in groups or transposed, by plain 2-D ones."""
    stride, padding, dilation, transposed, extra, groups = options
    if x.dim() == 3:
        options = ([1, *stride], [0, *padding], [1, *dilation], transposed, [0, *extra], groups)
        return _convolution(x[:, :, None], weight[:, :, None], bias, *options)[:, :, 0]
    if groups > 1:
        pairs = zip(x.chunk(groups, 1), weight.chunk(groups), strict=True)
        y = torch.cat([_convolution(*pair, None, *options[:-1], 1) for pair in pairs], 1)
    elif transposed:
        sides = zip(x.shape[2:], weight.shape[2:], *map(_pair, (*options[:3], extra)), strict=True)
        sizes = [(n - 1) * s - 2 * p + d * (k - 1) + e + 1 for n, k, s, p, d, e in sides]
        y = conv2d_input((len(x), weight.shape[1], *sizes), weight, x, *options[:3])
    else:
        y = F.conv2d(x, weight, None, stride, padding, dilation)
    return y if bias is None else y + bias[:, None, None]


def _convolution_backward(grad: Tensor, x: Tensor, weight: Tensor, _: Any, *options: Any) -> Any:
    stride, padding, dilation, transposed, extra, groups, wanted = options
    if x.dim() == 3:
        options = ([1, *stride], [0, *padding], [1, *dilation], transposed, [0, *extra], groups)
        lifted = (tensor[:, :, None] for tensor in (grad, x, weight))
        return _convolution_backward(*lifted, None, *options, wanted)
    if groups > 1:
        parts = zip(grad.chunk(groups, 1), x.chunk(groups, 1), weight.chunk(groups), strict=True)
        each = [_convolution_backward(*part, None, *options[:-2], 1, wanted) for part in parts]
        return [*map(torch.cat, zip(*each, strict=True), (1, 0, 0))]
    if transposed:
        of_x = F.conv2d(grad, weight, None, *options[:3])[..., : x.shape[2], : x.shape[3]]
        of_weight = conv2d_weight(grad, weight.shape, x, *options[:3])
        return of_x, of_weight, grad.sum((0, 2, 3))
    return aten.convolution_backward(grad, x, weight, [len(weight)], *options[:-1], [True] * 3)


def _weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norm: Tensor, dim: int) -> Any:
    along = (grad * v).sum([axis for axis in range(v.dim()) if axis != dim], keepdim=True) / norm
    return g / norm * (grad - v * along / norm), along


def _pad_backward(mode: str, grad: Tensor, x: Tensor, padding: Any) -> Tensor:
    forward = getattr(aten, f"{mode}_pad{len(padding) // 2}d").default
    return _slope(decomposition_table[forward], grad, x, padding)


def _upsample_backward(forward: Any, grad: Tensor, sides: Any, shape: Any, *rest: Any) -> Tensor:
    return _slope(decomposition_table[forward], grad, grad.new_zeros(shape), sides, *rest)


def _trilinear(*args: Any) -> Tensor:
    factors = [*args[:3]]
    for number, axes in enumerate(args[3:6]):
        for axis in axes:
            factors[number] = factors[number].unsqueeze(axis)
    return (factors[0] * factors[1] * factors[2]).sum(args[6])


def _distances(x: Tensor, y: Tensor, p: float, *_: Any) -> Tensor:
    return (x[..., :, None, :] - y[..., None, :, :]).norm(p, dim=-1)


def _put(x: Tensor, places: Tensor, values: Tensor, add: bool = False) -> Tensor:
    return x.flatten().index_put((places.flatten(),), values.flatten(), add)


def _smooth_l1(op: Any, *args: Any) -> Tensor:
    """The Huber loss, or its slope, over its last argument."""
    return op(*args) / args[-1] if isinstance(args[-1], float) else op(*args)


def _deviation(*args: Any, **kwargs: Any) -> Tensor:
    return _variance(*args, **kwargs).sqrt()


# A result may have another shape than the op's, if it can be viewed as that.
COMPOSITES: dict[str, Callable[..., Any]] = {
    "var": _variance,
    "std": _deviation,
    "var_mean": _with_mean(_variance),
    "std_mean": _with_mean(_deviation),
    "index_put": _put_where,
    "_index_put_impl": _put_where,
    "embedding": lambda table, rows, *_: table.index_select(0, rows.flatten()),
    "searchsorted": _search,
    "bucketize": lambda x, table, **how: _search(table, x, **how),
    "sort": _long_sort,
    "topk": _top,
    "median": _median,
    "kthvalue": _kth,
    "linalg_cholesky_ex": _cholesky,
    "_linalg_check_errors": lambda info, *_, **__: torch._assert_async((info == 0).all()),
    "linalg_solve_triangular": _solve_triangular,
    "put": _put,
    "isneginf": lambda x: x == -math.inf,
    "isposinf": lambda x: x == math.inf,
    "smooth_l1_loss": partial(_smooth_l1, aten.huber_loss),
    "smooth_l1_loss_backward": partial(_smooth_l1, aten.huber_loss_backward),
    "_trilinear": _trilinear,
    "_cdist_forward": _distances,
    "_cdist_backward": lambda grad, x, y, p, _: _slope(_distances, grad, x, y, p),
    "dot": lambda x, y: (x * y).sum(),
    "mv": lambda matrix, vector: matrix.mm(vector[:, None]),
    "max_pool2d_with_indices": _max_pool,
    "max_pool2d_with_indices_backward": _max_pool_backward,
    "adaptive_max_pool2d_backward": _max_pool_backward,
    "avg_pool2d": _average_pool,
    "avg_pool2d_backward": partial(_slope, _average_pool),
    "_adaptive_avg_pool2d": _adaptive_average_pool,
    "_adaptive_avg_pool2d_backward": lambda grad, x: _slope(
        _adaptive_average_pool, grad, x, grad.shape[-2:]
    ),
    **{
        f"{mode}_pad{rank}d_backward": partial(_pad_backward, mode)
        for mode in ("replication", "reflection")
        for rank in (1, 2)
    },
    **{
        f"{name}_backward": partial(_upsample_backward, getattr(aten, name).default)
        for name in ("upsample_nearest1d", "upsample_nearest2d", "upsample_bilinear2d")
    },
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "_weight_norm_interface_backward": _weight_norm_backward,
}
