"""Long-lived worker processes that take one run after another. One that dies is replaced."""

import gc
import multiprocessing
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import wait
from typing import Any, Self

from hydra.core.utils import env_override

from rlexp.config.schema import RunConfig
from rlexp.core.machine import available_memory, usable_cores
from rlexp.core.plugins import user_modules
from rlexp.launch.hooks import Hooks
from rlexp.launch.notebook import pack_definitions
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
    cores = usable_cores() // max(job.config.device.reserved_threads for job in jobs)
    fitting = int(available_memory() // each)
    return max(1, min(len(jobs), asked or min(cores, fitting), _MOST_WORKERS))


class _Worker:
    def __init__(self, context: Any, stop: Stop, variables: dict[str, str]) -> None:
        """With `variables` of its own, it is for one job."""
        self.is_reusable, self.is_forked = not variables, context.get_start_method() == "fork"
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
        definitions = None if self.is_forked else pack_definitions([config])
        with suppress(ConnectionError):  # it has died, as `result` will say
            self.connection.send((folder, values, hooks, definitions))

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
    forkable = all(device.name == "cpu" and device.reserved_threads == 1 for device in devices)
    return "fork" if forkable and sys.platform == "linux" else "spawn"


def _finished(connections: list[Any], stop: Stop) -> list[Any]:
    with suppress(InterruptedError):  # how Windows reports Ctrl-C
        ready = wait(connections, timeout=0.1)
        if not stop.requested:  # or a worker that Ctrl-C caught starting would count as failed
            return ready
    return []


class Pool:
    """Its workers stay from one batch of jobs to the next, since starting one can take seconds."""

    def __init__(self, workers: int | None, hooks: Hooks) -> None:
        self.workers, self.hooks, self.stop = workers, hooks, Stop()
        self.idle: list[_Worker] = []
        self.busy: dict[Any, _Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _shut_down([*self.idle, *self.busy.values()])

    def run(self, jobs: Work, show: Callable[[float, Results], None] | None = None) -> Results:
        """`show` is told how many jobs are done, parts included.
        Raises KeyboardInterrupt at a request to stop, which the workers honour as the pool closes.
        """
        count = worker_count(list(jobs.values()), self.workers)
        waiting, results, stop, busy = list(reversed(jobs)), Results(), self.stop, self.busy
        with stop.listening(), ExitStack() as cleanup:
            gc.freeze()  # keeps the imports out of the workers' garbage collection
            cleanup.callback(gc.unfreeze)
            if not show:
                bar = cleanup.enter_context(Bar(f"{len(jobs)} runs, {count} at a time"))
                show = partial(_show_runs, bar, len(jobs))
            while (waiting or busy) and not stop.requested:
                while waiting and len(busy) < count:
                    self._start(waiting.pop(), jobs)
                show(len(results) + sum(worker.share.value for worker in busy.values()), results)
                for connection in _finished(list(busy), stop):
                    self.idle.append(worker := busy.pop(connection))
                    results[worker.folder] = worker.result()
            show(len(results), results)
        if stop.requested:
            raise KeyboardInterrupt
        return results

    def _start(self, folder: RunFolder, jobs: Work) -> None:
        self.idle = [worker for worker in self.idle if worker.process.is_alive()]
        if not self.idle:
            # A module may read them on import, and then each job needs a new Python.
            differ = self.hooks.variables_may_differ
            context = multiprocessing.get_context("spawn" if differ else _start_method(jobs))
            own = self.hooks.variables_of(folder) if differ else {}
            self.idle.append(_Worker(context, self.stop, own))
        worker = self.idle.pop()
        self.busy[worker.connection] = worker
        worker.start(folder, jobs[folder].config, self.hooks)


def _show_runs(bar: Bar, total: int, done: float, results: Results) -> None:
    failed = sum(info["status"] == "failed" for info in results.values())
    bar.move_to(done / total, f"{len(results)} done, {failed} failed")


def run_jobs(jobs: Work, workers: int | None, hooks: Hooks | None = None) -> Results:
    with Pool(workers, hooks or Hooks()) as pool:
        return pool.run(jobs)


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
