"""Turns Ctrl-C and SIGTERM into a request that a run honours between two steps."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

SIGNALS = [signal.SIGINT, signal.SIGTERM]
if sys.platform == "win32":
    SIGNALS.append(signal.SIGBREAK)  # Ctrl-Break


class Stopped(Exception):
    """Raised where work notices the request."""


class Stop:
    transient = ("requested",)

    def __init__(self) -> None:
        self.requested: int = 0  # the signal's number

    def check(self) -> None:
        if self.requested:
            raise Stopped

    def _handle(self, number: int, frame: Any) -> None:
        if number == self.requested == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C doesn't wait for the checkpoint
        self.requested = number

    @contextmanager
    def listening(self, signals: Sequence[int] = SIGNALS) -> Iterator[None]:
        """Signals that the process ignores stay ignored, as in a background job."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        heard = [s for s in signals if in_main_thread and signal.getsignal(s) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._handle) for number in heard}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
