"""Long-lived worker processes that take one run after another. One that dies is replaced."""

import gc
import multiprocessing
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from hydra.core.utils import env_override

from rlexp.config.schema import RunConfig
from rlexp.core.machine import available_memory, usable_cores
from rlexp.core.plugins import user_modules
from rlexp.launch.hooks import Hooks
from rlexp.launch.progress import Bar
from rlexp.launch.resolve import Checked
from rlexp.launch.worker import LEAVE, work
from rlexp.runs.folder import RunFolder
from rlexp.training.stopping import Stop

_WORKER_BYTES = 400e6
_MOST_WORKERS = 61 if sys.platform == "win32" else sys.maxsize  # all that Windows can wait for

Work = dict[RunFolder, Checked]
Results = dict[RunFolder, dict[str, Any]]  # what each run.json says


def worker_count(jobs: list[Checked], asked: int | None) -> int:
    each = _WORKER_BYTES + max(job.bytes for job in jobs)
    cores = usable_cores() // max(job.config.device.threads for job in jobs)
    fitting = int(available_memory() // each)
    return max(1, min(len(jobs), asked or min(cores, fitting), _MOST_WORKERS))


class _Worker:
    def __init__(self, context: Any, stop: Stop, variables: dict[str, str]) -> None:
        """With `variables` of its own, it is for one job."""
        self.is_reusable = not variables
        self.connection, theirs = context.Pipe()
        self.share = context.RawValue("d", 0.0)
        self.process = context.Process(target=work, args=(theirs, self.share, stop))
        with env_override(variables):
            self.process.start()
        theirs.close()

    def start(self, folder: RunFolder, config: RunConfig, hooks: Hooks) -> None:
        self.folder, self.share.value, values = folder, 0.0, config.as_dict()
        # A user's module may keep a counter, and the next job must find it as a lone run would.
        self.is_reusable &= not user_modules(values)
        with suppress(ConnectionError):  # it has died, as `result` will say
            self.connection.send((folder, values, hooks))

    def result(self) -> dict[str, Any]:
        try:
            info = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            info = self.folder.info()
            if self.process.exitcode != -signal.SIGTERM and info["status"] != "finished":
                cause = f"Its process died with exit code {self.process.exitcode}."
                info |= {"status": "failed", "error": cause}
                self.folder.write_info(info)
        # An interrupted one is on its way out, and mustn't get another job.
        if info["status"] == "interrupted" or not self.is_reusable:
            _shut_down([self])
        return info


def _start_method(jobs: Work) -> str:
    """Forked workers start with everything imported, but CUDA and OpenMP don't survive a fork."""
    devices = [job.config.device for job in jobs.values()]
    forkable = all(device.name == "cpu" and device.threads == 1 for device in devices)
    return "fork" if forkable and sys.platform == "linux" else "spawn"


def _finished(connections: list[Any], stop: Stop) -> list[Any]:
    with suppress(InterruptedError):  # how Windows reports Ctrl-C
        ready = wait(connections, timeout=0.1)
        if not stop.requested:  # or a worker that Ctrl-C caught starting would count as failed
            return ready
    return []


def run_jobs(jobs: Work, workers: int | None, hooks: Hooks | None = None) -> Results:
    """Raises KeyboardInterrupt once a stop request has been honoured."""
    count, hooks = worker_count(list(jobs.values()), workers), hooks or Hooks()
    # A module may read them on import, and then each job needs a new Python.
    differ = hooks.variables_may_differ
    context = multiprocessing.get_context("spawn" if differ else _start_method(jobs))
    waiting, results, stop = list(reversed(jobs)), {}, Stop()
    idle: list[_Worker] = []
    busy: dict[Any, _Worker] = {}
    gc.freeze()  # keeps the imports out of the workers' garbage collection
    try:
        with stop.listening(), Bar(f"{len(jobs)} runs, {count} at a time") as bar:
            while (waiting or busy) and not stop.requested:
                idle = [worker for worker in idle if worker.process.is_alive()]
                while waiting and len(busy) < count:
                    folder = waiting.pop()
                    own = hooks.variables_of(folder) if differ else {}
                    worker = idle.pop() if idle else _Worker(context, stop, own)
                    busy[worker.connection] = worker
                    worker.start(folder, jobs[folder].config, hooks)
                for connection in _finished(list(busy), stop):
                    idle.append(worker := busy.pop(connection))
                    results[worker.folder] = worker.result()
                done = len(results) + sum(worker.share.value for worker in busy.values())
                failed = sum(info["status"] == "failed" for info in results.values())
                bar.move_to(done / len(jobs), f"{len(results)} done, {failed} failed")
    finally:
        gc.unfreeze()
        _shut_down([*idle, *busy.values()])
    if stop.requested:
        raise KeyboardInterrupt
    return results


def _shut_down(workers: list[_Worker]) -> None:
    """A busy worker saves a checkpoint first, unless a second Ctrl-C cuts that short."""
    try:
        for worker in workers:
            with suppress(OSError):  # it has left already
                worker.connection.send_bytes(LEAVE)
        for worker in workers:
            while worker.process.is_alive():
                worker.process.join(0.1)  # Windows hears no Ctrl-C during a join
    finally:
        for worker in workers:
            worker.process.kill()
