"""ATen ops written with simpler ones, where torch has no such version, or only a slow one.

A result may have another shape than the op's, if it can be viewed as that. For a form of the op
that it doesn't cover, a composite raises any error.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlexp.capture.lowering.composites import algebra, images, ordering

aten = torch.ops.aten


def _variance(x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim=keepdim)
    return squares / max(
        x.numel() // squares.numel() - (1 if correction is None else correction), 0
    )


def _deviation(*args: Any, **kwargs: Any) -> Tensor:
    return _variance(*args, **kwargs).sqrt()


def _with_mean(spread: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda x, dim=None, **how: (spread(x, dim, **how), x.mean(dim))


def _smooth_l1(op: Any, *args: Any) -> Tensor:
    """The Huber loss, or its slope, over its last argument."""
    return op(*args) / args[-1] if isinstance(args[-1], float) else op(*args)


def _put(x: Tensor, places: Tensor, values: Tensor, add: bool = False) -> Tensor:
    return x.flatten().index_put((places.flatten(),), values.flatten(), add)


def _put_where(x: Tensor, indices: Any, values: Tensor, add: bool = False, _: Any = None) -> Tensor:
    """x[mask] = values, if they are the same for each place that the mask picks."""
    *skipped, mask = indices
    after = x.dim() - len(skipped) - mask.dim()
    if mask.dtype != torch.bool or any(index is not None for index in skipped):
        raise NotImplementedError
    values = values.reshape(values.shape[max(values.dim() - after, 0) :])
    return torch.where(mask[(..., *[None] * after)], x + values if add else values, x)


COMPOSITES: dict[str, Callable[..., Any]] = {
    **algebra.COMPOSITES,
    **images.COMPOSITES,
    **ordering.COMPOSITES,
    "var": _variance,
    "std": _deviation,
    "var_mean": _with_mean(_variance),
    "std_mean": _with_mean(_deviation),
    "index_put": _put_where,
    "_index_put_impl": _put_where,
    "embedding": lambda table, rows, *_: table.index_select(0, rows.flatten()),
    "put": _put,
    "isneginf": lambda x: x == -math.inf,
    "isposinf": lambda x: x == math.inf,
    "smooth_l1_loss": partial(_smooth_l1, aten.huber_loss),
    "smooth_l1_loss_backward": partial(_smooth_l1, aten.huber_loss_backward),
}
