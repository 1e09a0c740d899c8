"""Sorting and searching."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_MOST_TAKEN_IN_TURN = 64  # by topk; for more, it sorts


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
    if not (x.is_floating_point() and 0 < k <= min(x.shape[dim] // 8, _MOST_TAKEN_IN_TURN)):
        return [part.narrow(dim, 0, k) for part in x.sort(dim=dim, descending=largest, stable=True)]
    rows = x.movedim(dim, -1)
    keys, places = rows if largest else -rows, torch.arange(rows.shape[-1], dtype=torch.int32)
    keys = torch.where(keys.isnan(), math.inf if largest else -math.inf, keys)
    left, found = places.expand_as(keys), []  # a place that is taken moves past the end
    for _turn in range(k):
        best = keys.amax(-1, keepdim=True)
        found.append(place := left.where(keys == best, len(places)).amin(-1, keepdim=True))
        keys, left = (
            keys.where(places != place, -math.inf),
            left.where(places != place, len(places)),
        )
    indices = torch.cat(found, -1).long()
    return rows.gather(-1, indices).movedim(-1, dim), indices.movedim(-1, dim)


def _median(x: Tensor, dim: int | None = None, _: bool = False) -> Any:
    if dim is None:
        return _median(x.flatten(), 0)[0]
    middle = torch.where(x.isnan().any(dim, True), x.shape[dim] - 1, (x.shape[dim] - 1) // 2)
    return [part.gather(dim, middle) for part in x.sort(dim=dim, stable=True)]


def _kth(x: Tensor, k: int, dim: int = -1, _: bool = False) -> Any:
    return [part.select(dim, k - 1) for part in x.sort(dim=dim, stable=True)]


COMPOSITES: dict[str, Callable[..., Any]] = {
    "searchsorted": _search,
    "bucketize": lambda x, table, **how: _search(table, x, **how),
    "sort": _long_sort,
    "topk": _top,
    "median": _median,
    "kthvalue": _kth,
}
