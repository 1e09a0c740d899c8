"""Pooling, padding, resizing, and the convolutions that aren't plain 2-D ones."""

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


def _slope(forward: Callable[..., Tensor], grad: Tensor, x: Tensor, *args: Any) -> Tensor:
    with torch.enable_grad():
        result = forward(x := x.detach().requires_grad_(), *args)
        return torch.autograd.grad((result * grad).sum(), x)[0]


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


def _adaptive_max_pool(x: Tensor, sides: Sequence[int]) -> Any:
    kernel, rests = zip(*map(divmod, x.shape[-2:], sides), strict=True)
    if any(rests):
        raise NotImplementedError
    return _max_pool(x, kernel)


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


def _pad_backward(mode: str, grad: Tensor, x: Tensor, padding: Any) -> Tensor:
    forward = getattr(aten, f"{mode}_pad{len(padding) // 2}d").default
    return _slope(decomposition_table[forward], grad, x, padding)


def _upsample_backward(forward: Any, grad: Tensor, sides: Any, shape: Any, *rest: Any) -> Tensor:
    return _slope(decomposition_table[forward], grad, grad.new_zeros(shape), sides, *rest)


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


COMPOSITES: dict[str, Callable[..., Any]] = {
    "max_pool2d_with_indices": _max_pool,
    "max_pool2d_with_indices_backward": _max_pool_backward,
    "adaptive_max_pool2d": _adaptive_max_pool,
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
}
