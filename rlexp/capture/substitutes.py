"""Torch functions that are recorded in another form, which gives the same values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Torch's reads the classes on the host, to check them."""
    if num_classes < 0 or tensor.dtype != torch.int64:
        return F.one_hot(tensor, num_classes)
    return tensor.new_zeros(*tensor.shape, num_classes).scatter_(-1, tensor[..., None], 1)


def _lstm(*args: Any, **kwargs: Any) -> Any:
    """oneDNN's is a single op, and keeps a workspace that only it can read."""
    before = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        return torch.lstm(*args, **kwargs)
    finally:
        torch._C._set_mkldnn_enabled(before)


def holds_tensors(data: Any) -> bool:
    """Whether it is a list or tuple with a tensor somewhere inside."""
    is_nested = isinstance(data, list | tuple)
    return is_nested and any(isinstance(item, Tensor) or holds_tensors(item) for item in data)


def _from_list(make: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """`torch.tensor([x, y])` reads tensors x and y on the host, where stacking doesn't."""
    if not (args and holds_tensors(args[-1])):
        return make(*args, **kwargs)
    with _disable_current_modes():
        like = make(*args, **kwargs)

    def stacked(data: Any) -> Tensor:
        if isinstance(data, Tensor):
            return data.detach().to(like.dtype).reshape(())
        if holds_tensors(data):
            return torch.stack([*map(stacked, data)])
        return torch.tensor(data, dtype=like.dtype)

    return stacked(args[-1]).view(like.shape).to(like.device).requires_grad_(like.requires_grad)


SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    F.one_hot: _one_hot,
    torch.lstm: _lstm,
    **{
        make: partial(_from_list, make)
        for make in (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)
    },
}
