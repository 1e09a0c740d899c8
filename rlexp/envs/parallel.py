"""Slow Gymnasium envs, shared out among processes. Each env plays as it would in any other."""

import multiprocessing
import signal
import sys
from contextlib import closing, suppress
from itertools import pairwise
from multiprocessing.pool import ExceptionWithTraceback  # type: ignore[attr-defined]
from typing import Any

import numpy as np
import psutil
import torch

from rlexp.core.output import prints_to_stderr
from rlexp.core.randomness import derive_seed, seed_globals
from rlexp.core.state import Snapshot
from rlexp.envs.batch import Envs
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.settings import EnvSettings
from rlexp.errors import RunFailed

# The arrays that each method reads, and those that it writes besides the observations.
_READS = {
    "start": ("end", "episode"),
    "step": ("command",),
    "save": (),
    "restore": ("end", "episode", "length", "total", "frame"),
}
_WRITES = {"step": ("reward", "terminated", "truncated", "lost_life"), "restore": ("end",)}
_SECONDS_TO_CLOSE = 10


def _written(envs: Envs, method: str) -> list[np.ndarray]:
    names = _WRITES.get(method, ()) + ("next_mask",) * envs.spec.masked
    return [] if method == "save" else [*envs.arrays.raw, *(vars(envs.arrays)[n] for n in names)]


def _fill(place: np.ndarray, content: bytes) -> None:
    place.data.cast("B")[:] = content  # arrays travel as bytes, which pickle ten times quicker


def _answer(envs: GymEnvs, method: str, read: list[bytes], arguments: tuple) -> tuple:
    for name, content in zip(_READS[method], read, strict=True):
        _fill(getattr(envs.arrays, name), content)
    result = getattr(envs, method)(*arguments)
    return result, [array.tobytes() for array in _written(envs, method)]


def _serve(
    connection: Any, parents_end: Any, settings: EnvSettings, rows: range, seed: int
) -> None:
    parents_end.close()  # or this process wouldn't notice the parent's death
    for stop in (signal.SIGINT, signal.SIGTERM):  # the parent still needs us for its checkpoint
        signal.signal(stop, signal.SIG_IGN)
    torch.set_num_threads(1)
    seed_globals(derive_seed(seed, rows.start))
    with suppress(EOFError, ConnectionError), prints_to_stderr():
        try:
            with closing(GymEnvs(settings, len(rows), seed, first=rows.start)) as envs:
                while request := connection.recv():
                    connection.send(_answer(envs, *request))
        except Exception as error:
            connection.send(ExceptionWithTraceback(error, error.__traceback__))
            connection.recv()


def _context() -> Any:
    """A forked process starts at once. loky's starts anew, without running the user's script."""
    from loky.backend import get_context

    return multiprocessing.get_context("fork") if sys.platform == "linux" else get_context("loky")


class ParallelEnvs(Envs):
    transient = (*Envs.transient, "own", "shares", "connections", "processes")

    def __init__(self, settings: EnvSettings, count: int, seed: int, processes: int) -> None:
        """This process is one of them, and has the first envs."""
        bounds = [count * number // processes for number in range(processes + 1)]
        self.shares = [slice(*pair) for pair in pairwise(bounds)]
        self.connections, self.processes, context = [], [], _context()
        for rows in self.shares[1:]:
            ours, theirs = context.Pipe()
            arguments = theirs, ours, settings, range(count)[rows], seed
            self.connections.append(ours)
            self.processes.append(context.Process(target=_serve, args=arguments))
            self.processes[-1].start()
            theirs.close()
        self.own = own = GymEnvs(settings, bounds[1], seed)
        spaces = own.observations.space, own.actions.space
        super().__init__(settings, count, seed, spaces, own.spec.max_episode_steps)
        self.limit, self.is_stock = own.limit, own.is_stock

    def _call(self, method: str, saved: list[Snapshot] | None = None) -> list[Any]:
        """Have each share do it, all at the same time."""
        own, *others = (
            (
                method,
                [getattr(self.arrays, name)[rows].tobytes() for name in _READS[method]],
                (saved[rows],) if saved else (),
            )
            for rows in self.shares
        )
        for connection, request in zip(self.connections, others, strict=True):
            with suppress(ConnectionError):  # it has died, as `_reply` will say
                connection.send(request)
        answers = [_answer(self.own, *own), *map(self._reply, self.connections)]
        for rows, (_, written) in zip(self.shares, answers, strict=True):
            for place, content in zip(_written(self, method), written, strict=True):
                _fill(place[rows], content)
        return [result for result, _ in answers]

    def _reply(self, connection: Any) -> Any:
        try:
            reply = connection.recv()
        except (EOFError, ConnectionError):
            raise RunFailed("a process that steps the envs died") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def start(self) -> None:
        self._call("start")

    def step(self) -> None:
        if self.spec.masked:
            self.require_allowed()
        self._call("step")

    def kept(self) -> Snapshot:
        return self.own.kept()

    def save(self) -> list[Snapshot]:
        return [snapshot for share in self._call("save") for snapshot in share]

    def restore(self, saved: list[Snapshot]) -> str | None:
        before = self.arrays.end.copy()
        causes = self._call("restore", saved)
        if (self.arrays.end != before).any():  # as in one process, all start anew if one has to
            self.end_all()
        return next(filter(None, causes), None)

    def close(self) -> None:
        for connection in self.connections:
            with suppress(OSError):
                connection.send(None)
        self.own.close()
        for process in self.processes:
            process.join(_SECONDS_TO_CLOSE)
            if process.is_alive():
                psutil.Process(process.pid).kill()  # loky's have no `kill`
