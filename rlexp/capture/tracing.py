"""Notes which Python code a call runs, and so which names it can have read."""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

from rlexp.capture.purity import HOST_READS
from rlexp.core.user_code import is_library, names_in

_GLOBAL_OPS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")


class Trace:
    def __init__(self) -> None:
        self.users_code: dict[CodeType, dict[str, Any]] = {}  # each with its globals
        self.users_names: set[str] = set()
        # `counter` is a random stream's: draws are made inside the recorder, out of our sight.
        self.library_names = {"_parameters", "_buffers", "_modules", "counter"}
        self.host_read: str | None = None
        self.uses_grad = False
        self._seen: set[int] = set()
        self._paused_in: FrameType | None = None

    @contextmanager
    def following(self, before_users_code: Callable[[], None]) -> Iterator[None]:
        """Debuggers and coverage tools use the trace hook, so this takes the profiler's."""
        self._before_users_code, profiler = before_users_code, sys.getprofile()
        sys.setprofile(self._event)
        try:
            yield
        finally:
            sys.setprofile(profiler if callable(profiler) else None)
            if hasattr(profiler, "enable"):  # cProfile's
                profiler.enable()  # type: ignore[union-attr]

    def _event(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._paused_in:
            if event == "return" and frame is self._paused_in:
                self._paused_in = None
        elif event == "call":
            self._call(frame)
        elif event == "c_call" and isinstance(getattr(argument, "__self__", None), Tensor):
            self.host_read = (
                argument.__name__ if argument.__name__ in HOST_READS else self.host_read
            )

    def _call(self, frame: FrameType) -> None:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if code.co_name == "_find_and_load" or module == "rlexp.capture.recorder":
            self._paused_in = frame  # importing and recording are no part of the function
        elif id(code) not in self._seen:
            self._seen.add(id(code))
            if is_library(module.partition(".")[0]):
                texts = (constant for constant in code.co_consts if isinstance(constant, str))
                self.library_names.update(code.co_names, texts)  # as in getattr(self, "name")
                self.uses_grad |= code.co_name in ("backward", "zero_grad", "clip_grad_norm_")
                self.uses_grad |= module.startswith("torch.optim")
            else:
                self.users_code[code] = frame.f_globals
                self.users_names |= names_in(code)
                self.uses_grad |= "grad" in code.co_names
                self._before_users_code()


@cache
def globals_in(code: CodeType) -> list[list[str]]:
    """Each global that it uses, with the attributes taken from it, as in np.random.rand."""
    chains: list[list[str]] = []
    in_chain = False
    for op in dis.get_instructions(code):
        if op.opname in _GLOBAL_OPS:
            chains.append([op.argval])
            in_chain = True
        elif in_chain and op.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(op.argval)
        elif op.opname != "EXTENDED_ARG":
            in_chain = False
    return chains
