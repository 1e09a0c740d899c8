"""Keeps stdout for results, whatever a user's env or agent prints."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

_C_LIBRARY = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Those of a simulator that is written in C too."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _C_LIBRARY.fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)
