"""What a process of the pool does. It gets ready for Ctrl-C before its slow imports."""

import gc
import multiprocessing
import pickle
import signal
import threading
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from typing import Any

from rlexp.training.stopping import SIGNALS, Stop

LEAVE = b""  # a message and not a signal, since Windows has none that a process can catch


def work(connection: Connection, share: Any, stop: Stop) -> None:
    """`stop` is a copy of the parent's, whose handler a forked worker starts out with."""
    for number in SIGNALS:  # the parent hears the keyboard too, and passes it on
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    messages: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(connection, messages, stop), daemon=True).start()

    from rlexp.config.schema import RunConfig
    from rlexp.launch.notebook import unpack_definitions
    from rlexp.training.run import cause_of, continue_run

    def on_progress(trainer: Any) -> None:
        share.value = min(trainer.share_done(), 1)

    def train(folder: Any, values: dict[str, Any]) -> dict[str, Any]:
        return continue_run(folder, RunConfig.from_dict(values), on_progress, stop)

    while (message := messages.get()) != LEAVE and not stop.requested:
        try:
            folder, values, hooks, definitions = pickle.loads(message)
            unpack_definitions(definitions)
            info = hooks.run(folder, partial(train, folder, values))
        except Exception as error:
            info = {"status": "failed", "error": cause_of(error)}
        with suppress(ConnectionError):  # the parent is gone
            connection.send(info)
        gc.collect()  # the run's buffer, before the next one is made


def _listen(connection: Connection, messages: SimpleQueue[bytes], stop: Stop) -> None:
    """Hands on each job, until the parent says to leave or dies."""
    parent: Any = multiprocessing.parent_process()
    with suppress(EOFError, OSError):
        while connection in wait([connection, parent.sentinel]):
            if (message := connection.recv_bytes()) == LEAVE:
                break
            messages.put(message)
    stop.requested = signal.SIGTERM
    messages.put(LEAVE)
