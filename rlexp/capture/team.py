"""The threads that help with large kernels, for as long as the machine has cores to spare."""

import atexit
import ctypes
import os
import threading
import time
from collections.abc import Callable
from functools import cache

from rlexp.capture.codegen.handover import MOST_THREADS, Board, write_handover
from rlexp.capture.llvm import compile_module, host, load_code

_ADDRESS, _NUMBER = ctypes.c_void_p, ctypes.c_int64
_WINDOW_SECONDS = 0.1
_MOST_LOST = 0.15  # the share of a window for which the leader may be kept from running
_LONGEST_PATIENCE = 64  # windows


class Governor:
    """Decides how many threads work. That changes no result, so here the clock may decide.

    On a busy machine, or over a quota, the leader loses time: it has to wait for its core, or
    for a helper that lost its own in the middle of a piece.
    """

    def __init__(self) -> None:
        self.limit = MOST_THREADS
        self.seconds = self.running = 0.0
        self.calm = 0  # windows in a row without loss
        self.patience = 1  # how many of those it takes to try more threads

    def note(self, threads: int, seconds: float, running: float) -> None:
        """A call on `threads` took `seconds`, and the leader was `running` for some of them."""
        self.seconds += seconds
        self.running += running
        if self.seconds < _WINDOW_SECONDS:
            return
        self.calm = self.calm + 1 if self.running > (1 - _MOST_LOST) * self.seconds else 0
        self.seconds = self.running = 0.0
        if not self.calm and threads > 1:
            self.limit, self.patience = threads // 2, min(2 * self.patience, _LONGEST_PATIENCE)
        elif self.calm >= self.patience:
            if threads > 1:
                self.patience = max(self.patience // 2, 1)
            self.limit, self.calm = min(2 * self.limit, MOST_THREADS), 0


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
        self.governor, self.in_use = Governor(), threading.Lock()

    def run(self, program: Callable[[int | None], int], threads: int) -> int:
        """`program` is given the board, or None if it is to work alone."""
        if self.in_use.locked():  # by a run in another of Python's threads
            return program(None)
        with self.in_use:
            self.board.threads = threads = min(threads, self.governor.limit)
            while (number := len(self.helpers) + 1) < threads:
                self._hire(number)
            started, used = time.perf_counter(), time.thread_time()
            done = program(self.address if threads > 1 else None)
            self.governor.note(threads, time.perf_counter() - started, time.thread_time() - used)
        return done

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
