"""The `rlexp` process."""

import gc
import sys

from rlexp.cli import main


def run() -> None:
    # Importing torch makes a million objects that all stay. Searching them for garbage, as they
    # come and again at exit, would take a tenth of a short run.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
