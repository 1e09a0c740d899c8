"""Records `x[mask] = 2 * y[mask]` and `loss[mask].mean()` as work on every row.

The shape of `y[mask]` changes from call to call, so it can't be replayed. The function is given the
real thing, unrecorded, while the same arithmetic is recorded on all of `y`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

_OPERATORS = ["add", "sub", "mul", "div", "truediv", "pow", "neg", "abs", "and", "or", "invert"]
_ROW_BY_ROW = {
    *(prefix + name for name in _OPERATORS for prefix in ("", "r", "i")),
    *("lt", "le", "gt", "ge", "eq", "ne", "clamp", "clip", "minimum", "maximum", "where", "sign"),
    *("square", "sqrt", "exp", "log", "sin", "cos", "tanh", "sigmoid", "relu", "floor", "round"),
    *("float", "double", "long", "int", "bool", "clone", "detach"),
}


class _Pick(NamedTuple):
    real: Tensor
    whole: Tensor
    mask: Tensor
    version: int  # of the mask, which may be changed in place

    def is_by(self, mask: Any) -> bool:
        return mask is self.mask and mask._version == self.version


def _masked_view(x: Tensor, index: Any) -> tuple[Tensor, Tensor] | None:
    """For an index that starts with a mask: that, and what the rest of it selects."""
    mask, *rest = index if isinstance(index, tuple) and index else [index]
    is_mask = isinstance(mask, Tensor) and mask.dtype == torch.bool and mask.dim() > 0
    if is_mask and all(type(part) in (int, slice) for part in rest):
        return mask, x[(*[slice(None)] * mask.dim(), *rest)]
    return None


def _where(mask: Tensor, yes: Tensor, no: Any) -> Tensor:
    return torch.where(mask[(..., *[None] * (yes.dim() - mask.dim()))], yes, no)


class Picks:
    def __init__(self) -> None:
        self.picks: dict[int, _Pick] = {}  # by the id of the real tensor
        self.misused = False

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        name = getattr(function, "__name__", "").strip("_")
        given = [*args, *kwargs.values()]
        inside = [x for part in given if isinstance(part, list | tuple) for x in part]
        picks = [self.picks[id(x)] for x in (*given, *inside) if id(x) in self.picks]
        if not picks:
            if name == "getitem" and (found := _masked_view(*args)):
                mask, view = found
                return self._pick(function, args, kwargs, lambda: view, mask)
            return function(*args, **kwargs)
        pick = picks[0]
        if name == "setitem" and args[2] is pick.real and id(args[0]) not in self.picks:
            if self._assigned(pick, *args[:2]):
                return None
        elif name in ("sum", "mean") and len(given) == 1 and pick.is_by(pick.mask):
            total = _where(pick.mask, pick.whole, False).sum()
            each = pick.whole.numel() // max(pick.mask.numel(), 1)
            return total if name == "sum" else total / (pick.mask.sum() * each)
        elif name in _ROW_BY_ROW and all(self._lines_up(x, pick) for x in given):

            def on_wholes() -> Tensor:
                wholes = [self.picks[id(x)].whole if id(x) in self.picks else x for x in given]
                named = dict(zip(kwargs, wholes[len(args) :], strict=True))
                return function(*wholes[: len(args)], **named)

            return self._pick(function, args, kwargs, on_wholes, pick.mask)
        self.misused = True
        return function(*args, **kwargs)

    def _assigned(self, pick: _Pick, x: Tensor, index: Any) -> bool:
        if not (found := _masked_view(x, index)) or not pick.is_by(found[0]):
            return False
        mask, view = found
        if fits := (view.dim(), view.dtype) == (pick.whole.dim(), pick.whole.dtype):
            view.copy_(_where(mask, pick.whole.expand_as(view), view.clone()))
        return fits

    def _lines_up(self, value: Any, first: _Pick) -> bool:
        if pick := self.picks.get(id(value)):
            return pick.is_by(first.mask) and value.dim() == first.real.dim()
        return not isinstance(value, Tensor) or value.dim() < first.real.dim()

    def _pick(self, function: Any, args: Any, kwargs: Any, whole: Any, mask: Tensor) -> Tensor:
        with _disable_current_modes():
            real = function(*args, **kwargs)
        # The other rows become ones after every op, or an infinity there would spoil gradients.
        self.picks[id(real)] = _Pick(real, _where(mask, whole(), True), mask, mask._version)
        return real
