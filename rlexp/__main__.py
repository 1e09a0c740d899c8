"""The `rlexp` process."""

import gc
import sys

from rlexp.cli.main import main


def run() -> None:
    status = main()
    gc.freeze()  # spares a search for garbage on the way out
    sys.exit(status)


if __name__ == "__main__":
    run()
