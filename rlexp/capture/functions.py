"""Watches torch's Python functions, for what reaches the dispatcher too late or never."""

import sys
import traceback
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from rlexp.capture.masks import Picks
from rlexp.capture.purity import HOST_READS
from rlexp.capture.substitutes import SUBSTITUTES, holds_tensors
from rlexp.core.user_code import users_line

# Every `if` on a tensor in these ends in an error, unless the tensor is true.
_CHECKERS = {f"torch.distributions.{name}" for name in ("distribution", "constraints", "geometric")}
_TO_NUMBERS = {"__float__", "__int__", "__index__", "__bool__", "__complex__"}


def _place() -> str:
    return f" ({line})" if (line := users_line(traceback.walk_stack(None))) else ""


def host_read() -> str:
    return f"it reads a tensor on the host{_place()}, as .item() or an `if` does"


def _converts_tensors(name: str, args: Any, kwargs: Any) -> bool:
    """Whether it makes a tensor from a list of them. Torch reads those out of our sight."""
    if name in ("__getitem__", "__setitem__"):
        return any(map(holds_tensors, args[1] if type(args[1]) is tuple else args[1:2]))
    by_keyword = (kwargs.get("data"), kwargs.get("obj"))  # by position, they have substitutes
    return any(map(holds_tensors, args[1:] if name == "new" else by_keyword))


class Functions(TorchFunctionMode):
    def __init__(self, recording: Any) -> None:
        super().__init__()
        self.recording, self.picks = recording, Picks()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__bool__" and sys._getframe(1).f_globals.get("__name__") in _CHECKERS:
            with _disable_current_modes():
                holds = function(*args)
            if holds:
                torch._assert_async(*args)
                return True
        if name in HOST_READS:
            self._refuse(f"it reads a tensor on the host{_place()}, with .{name}()")
        elif name in _TO_NUMBERS or _converts_tensors(name, args, kwargs):
            self._refuse(host_read())
        result = self.picks.call(SUBSTITUTES.get(function, function), args, kwargs)
        if self.picks.misused:
            self._refuse(f"it indexes with a mask{_place()}, so its shapes vary")
        return result

    def _refuse(self, cause: str) -> None:
        self.recording.problem = self.recording.problem or cause
