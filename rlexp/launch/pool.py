"""Long-lived worker processes that take one run after another. One that dies is replaced."""

import gc
import multiprocessing
import os
import signal
import sys
from multiprocessing.connection import Connection, wait
from typing import Any

from rlexp.config.schema import RunConfig
from rlexp.core.machine import available_memory, usable_cores
from rlexp.launch.progress import Bar
from rlexp.launch.resolve import Checked
from rlexp.runs.folder import RunFolder
from rlexp.training.loop import Trainer
from rlexp.training.run import cause_of, continue_run
from rlexp.training.stopping import Stop

_WORKER_BYTES = 400e6

Work = dict[RunFolder, Checked]
Results = dict[RunFolder, dict[str, Any]]  # what each run.json says


def worker_count(jobs: list[Checked], asked: int | None) -> int:
    each = _WORKER_BYTES + max(job.buffer_bytes for job in jobs)
    cores = usable_cores() // max(job.config.device.threads for job in jobs)
    fitting = int(available_memory() // each)
    return max(1, min(len(jobs), asked or min(cores, fitting)))


def _work(connection: Connection, share: Any, parent: int, stop: Stop) -> None:
    """`stop` is a copy of the parent's, whose handler a forked worker starts out with."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on as SIGTERM
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def on_progress(trainer: Trainer) -> None:
        share.value = min(trainer.share_done(), 1)
        if os.getppid() != parent:
            stop.requested = signal.SIGTERM

    while not stop.requested and os.getppid() == parent:
        if connection.poll(1):
            folder, config = connection.recv()
            try:
                info = continue_run(folder, RunConfig.from_dict(config), on_progress, stop)
            except Exception as error:
                info = {"status": "failed", "error": cause_of(error)}
            connection.send(info)
            gc.collect()  # the run's buffer, before the next one is made


class _Worker:
    def __init__(self, context: Any, stop: Stop) -> None:
        self.connection, theirs = context.Pipe()
        self.share = context.RawValue("d", 0.0)
        arguments = (theirs, self.share, os.getpid(), stop)
        self.process = context.Process(target=_work, args=arguments)
        self.process.start()
        theirs.close()

    def start(self, folder: RunFolder, config: RunConfig) -> None:
        self.folder, self.share.value = folder, 0.0
        self.connection.send((folder, config.as_dict()))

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
        if info["status"] == "interrupted":  # it is on its way out, and mustn't get another job
            _shut_down([self])
        return info


def _context(jobs: Work) -> Any:
    """Forked workers start with everything imported, but CUDA and OpenMP don't survive a fork."""
    devices = [job.config.device for job in jobs.values()]
    forkable = all(device.name == "cpu" and device.threads == 1 for device in devices)
    return multiprocessing.get_context("fork" if forkable and sys.platform == "linux" else "spawn")


def run_jobs(jobs: Work, workers: int | None) -> Results:
    """Raises KeyboardInterrupt once a stop request has been honoured."""
    context, count = _context(jobs), worker_count(list(jobs.values()), workers)
    waiting, results, stop = list(reversed(jobs)), {}, Stop()
    idle: list[_Worker] = []
    busy: dict[Any, _Worker] = {}
    gc.freeze()  # keeps the imports out of the workers' garbage collection
    try:
        with stop.listening(), Bar(f"{len(jobs)} runs, {count} at a time") as bar:
            while (waiting or busy) and not stop.requested:
                idle = [worker for worker in idle if worker.process.is_alive()]
                while waiting and len(busy) < count:
                    worker, folder = idle.pop() if idle else _Worker(context, stop), waiting.pop()
                    busy[worker.connection] = worker
                    worker.start(folder, jobs[folder].config)
                for connection in wait(list(busy), timeout=0.1):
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
            worker.process.terminate()
        for worker in workers:
            worker.process.join()
    finally:
        for worker in workers:
            worker.process.kill()
