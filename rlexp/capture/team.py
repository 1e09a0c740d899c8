"""The threads that help with large kernels."""

import atexit
import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache

from rlexp.capture.codegen.handover import Board, write_handover
from rlexp.capture.llvm import compile_module, host, load_code

_ADDRESS, _NUMBER = ctypes.c_void_p, ctypes.c_int64


class Team:
    """Helpers start when they are first wanted, and sleep whenever they have nothing to do."""

    def __init__(self) -> None:
        self.engine = load_code(compile_module(write_handover(host()), host()))
        find = self.engine.get_function_address
        self._help = ctypes.CFUNCTYPE(None, _ADDRESS, _NUMBER)(find("help"))
        self._post = ctypes.CFUNCTYPE(None, _ADDRESS, _NUMBER, _NUMBER)(find("post"))
        # Python's own locks are the same on every system, and native code needs no GIL for them.
        api = ctypes.pythonapi
        locking = api.PyThread_acquire_lock, api.PyThread_release_lock
        self.board = Board(find("lead"), *(ctypes.cast(f, _ADDRESS) for f in locking))
        self.address = ctypes.addressof(self.board)
        for seat in self.board.seats:
            seat.lock = ctypes.PYFUNCTYPE(_ADDRESS)(("PyThread_allocate_lock", api))()
            locking[0](_ADDRESS(seat.lock), 1)
        self.helpers: list[threading.Thread] = []
        self.in_use = threading.Lock()

    def run(self, program: Callable[[int | None], int], threads: int) -> int:
        """`program` is given the board, or None if it is to work alone."""
        if self.in_use.locked():  # by a run in another of Python's threads
            return program(None)
        with self.in_use:
            self.board.threads = threads
            while (number := len(self.helpers) + 1) < threads:
                self._hire(number)
            return program(self.address)

    def _hire(self, number: int) -> None:
        self.board.seats[number].job = 0
        helper = threading.Thread(target=self._help, args=(self.address, number), daemon=True)
        self.helpers.append(helper)  # first, so that Ctrl-C can't leave two threads on one seat
        helper.start()

    def dismiss(self) -> None:
        with self.in_use:
            while self.helpers:
                self._post(self.address, len(self.helpers), -1)
                if self.helpers[-1].is_alive():
                    self.helpers[-1].join()
                self.helpers.pop()


@cache
def team() -> Team:
    """The process's one team."""
    made = Team()
    atexit.register(made.dismiss)
    if hasattr(os, "register_at_fork"):  # threads don't survive one
        os.register_at_fork(before=made.dismiss)
    return made
