"""The `rlexp` process."""

import gc
import io
import os
import sys

from rlexp.cli.main import main


def _speak_utf8() -> None:
    if sys.getfilesystemencoding() == "ascii":  # arguments and file names would be garbled too
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file gets UTF-8, whatever the locale. A terminal shows what it can.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def run() -> None:
    _speak_utf8()
    status = main()
    gc.freeze()  # spares a search for garbage on the way out
    sys.exit(status)


if __name__ == "__main__":
    run()
