"""Torch functions that are recorded in another form, which gives the same values."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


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


SUBSTITUTES: dict[Any, Callable[..., Any]] = {F.one_hot: _one_hot, torch.lstm: _lstm}
