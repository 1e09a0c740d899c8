"""Files that survive a crash, and that other programs may have open.

Windows won't replace or delete a file while anything reads it: a report, a virus scanner, a
folder that syncs. If the reader doesn't let go, the new content waits beside the file, as
NAME.next, and `read_latest` prefers it. The next write tidies up.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_READERS_BLOCK = sys.platform == "win32"
_A_MOMENT, _A_LONG_TIME = 1.0, 60.0  # seconds
_IS_SCRATCH = ContextVar("is_scratch", default=False)


@contextmanager
def scratch_work() -> Iterator[None]:
    """What is written meanwhile survives a kill, but need not survive a power cut. Waiting for the
    disk would take a tenth of a short run."""
    token = _IS_SCRATCH.set(True)
    try:
        yield
    finally:
        _IS_SCRATCH.reset(token)


def sync(descriptor: int) -> None:
    if not _IS_SCRATCH.get():
        os.fsync(descriptor)


def _patiently(action: Callable[[], T], seconds: float) -> T:
    deadline = time.monotonic() + seconds
    while _READERS_BLOCK and time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.01)
    return action()


def _next(path: Path) -> Path:
    return path.with_name(path.name + ".next")


def discard(path: Path) -> None:
    """Delete a file that does no harm if a reader makes it stay."""
    with suppress(FileNotFoundError, PermissionError):
        path.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds the old content or the new, never a part."""
    partial = path.with_name(path.name + ".partial")
    _patiently(lambda: partial.unlink(missing_ok=True), _A_LONG_TIME)
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            sync(file.fileno())
        _put_in_place(partial, path)
    finally:
        discard(partial)
    _sync_folder(path.parent)


def _put_in_place(partial: Path, path: Path) -> None:
    if not _next(path).exists():
        with suppress(PermissionError):
            _patiently(lambda: partial.replace(path), _A_MOMENT)
            return
    _patiently(lambda: partial.replace(_next(path)), _A_LONG_TIME)
    with suppress(PermissionError):
        _next(path).replace(path)


def _sync_folder(folder: Path) -> None:
    """A file's name is part of its folder, and a power cut could take it back."""
    with suppress(OSError):  # Windows and some network drives have no way to ask for this
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def read_latest(path: Path) -> bytes:
    """What `write_atomically` wrote last."""
    with suppress(FileNotFoundError):
        return _patiently(_next(path).read_bytes, _A_MOMENT)
    return _patiently(path.read_bytes, _A_MOMENT)
