"""Long-lived worker processes that take one run after another. One that dies is replaced."""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection, wait
from typing import Any

import psutil

from rlexp.config.resolve import Checked, usable_cores
from rlexp.config.schema import RunConfig
from rlexp.progress import Bar
from rlexp.runs.folder import RunFolder
from rlexp.stopping import Stop
from rlexp.training.loop import Trainer
from rlexp.training.run import cause_of, continue_run

_WORKER_BYTES = 400e6


def worker_count(jobs: list[Checked], asked: int | None) -> int:
    each = _WORKER_BYTES + max(job.buffer_bytes for job in jobs)
    cores = usable_cores() // max(job.config.device.threads for job in jobs)
    fitting = int(psutil.virtual_memory().available // each)
    return max(1, min(len(jobs), asked or min(cores, fitting)))


def _work(connection: Connection, share: Any, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on as SIGTERM
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    stop = Stop()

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
    def __init__(self, context: Any) -> None:
        self.connection, theirs = context.Pipe()
        self.share = context.RawValue("d", 0.0)
        self.process = context.Process(target=_work, args=(theirs, self.share, os.getpid()))
        self.process.start()
        theirs.close()

    def start(self, folder: RunFolder, config: RunConfig) -> None:
        self.folder, self.share.value = folder, 0.0
        self.connection.send((folder, config.as_dict()))

    def result(self) -> dict[str, Any]:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            info = self.folder.info()
            if self.process.exitcode != -signal.SIGTERM and info["status"] != "finished":
                cause = f"Its process died with exit code {self.process.exitcode}."
                info |= {"status": "failed", "error": cause}
                self.folder.write_info(info)
            return info


def run_jobs(jobs: Mapping[RunFolder, Checked], workers: int | None) -> dict[RunFolder, dict]:
    """Each job's run.json. Raises KeyboardInterrupt once a stop request has been honoured."""
    # Forked workers start with everything imported. CUDA and other systems don't allow it.
    forkable = sys.platform == "linux" and all(j.config.device.name == "cpu" for j in jobs.values())
    context = multiprocessing.get_context("fork" if forkable else "spawn")
    waiting, results, stop = list(reversed(jobs)), {}, Stop()
    gc.freeze()  # keeps those imports out of the workers' garbage collection
    idle = [_Worker(context) for _ in range(worker_count(list(jobs.values()), workers))]
    busy: dict[Any, _Worker] = {}
    try:
        with stop.listening(), Bar(f"{len(jobs)} runs on {len(idle)} workers") as bar:
            while (waiting or busy) and not stop.requested:
                while waiting and idle:
                    worker, folder = idle.pop(), waiting.pop()
                    worker = worker if worker.process.is_alive() else _Worker(context)
                    worker.start(folder, jobs[folder].config)
                    busy[worker.connection] = worker
                for connection in wait(list(busy), timeout=0.1):
                    idle.append(worker := busy.pop(connection))
                    results[worker.folder] = worker.result()
                done = len(results) + sum(worker.share.value for worker in busy.values())
                failed = sum(info["status"] == "failed" for info in results.values())
                bar.move_to(done / len(jobs), f"{len(results)} done, {failed} failed")
    finally:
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
