"""Decides, call by call, whether a function is replayed, recorded or run in eager torch."""

import time
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rlexp.capture.arguments import fresh_copy, signature
from rlexp.capture.draws import DEFAULT, call_on_default_stream
from rlexp.capture.guard import Guard
from rlexp.capture.ir import Unsupported
from rlexp.capture.recorder import Recording, record
from rlexp.core.holdings import tensors as tensors_in

if TYPE_CHECKING:
    from rlexp.capture.native import Program

_FREE_SETBACKS = 4
_CALLS_PER_SETBACK = 150  # about what recording and compiling cost, in eager calls


@dataclass
class History:
    name: str
    wait: int = 0  # calls before it is first recorded
    calls: int = 0
    setbacks: int = 0  # recordings that came to nothing, or went out of date
    verified: str = ""  # the last program that agreed with eager torch
    changed: str = ""  # the Python value that the last recorded call changed
    eager_because: str | None = None


class Function:
    """One captured method, with one form of arguments."""

    def __init__(self, executor: Any, captured: Any, history: History) -> None:
        self.executor, self.captured, self.history = executor, captured, history
        self.body = partial(call_on_default_stream, captured.method, captured.owner)
        self.program: Program | None = None
        self.guard: Guard | None = None
        self.checked_at = 0

    def call(self, arguments: tuple[Any, ...], tensors: list[Tensor]) -> Any:
        if not (program := self._valid_program(tensors)):
            return self._call_in_python(arguments, tensors)
        self._replay(program, 1, None)
        return program.recording.result and fresh_copy(program.recording.result[0])

    def repeat(
        self, times: int, arguments: tuple[Any, ...], tensors: list[Tensor], until: Tensor | None
    ) -> int:
        done = 0
        while done < times:
            if program := self._valid_program(tensors):
                return done + self._replay(program, times - done, until)
            self._call_in_python(arguments, tensors)
            done += 1
            if until is not None and until:
                break
        return done

    def alternate(
        self, every: int, other: "Function", times: int, rounds: int, until: Tensor
    ) -> int:
        from rlexp.capture.alternating import alternate

        first, second = self._valid_program([]), other._valid_program([])
        if not (first and second) or first.threads > 1:
            return self.repeat(every, (), [], until)
        if draws := first.recording.draws or second.recording.draws:
            DEFAULT.load()
        done = alternate(first, every, second, times, rounds, until)
        if draws:
            DEFAULT.store()
        self.history.calls += done
        other.history.calls += (done - 1) // every * times
        return done

    def _replay(self, program: "Program", times: int, until: Tensor | None) -> int:
        if draws := program.recording.draws:
            DEFAULT.load()
        replayed = program.run(times, until)
        if draws:
            DEFAULT.store()
        self.history.calls += replayed
        return replayed

    def _valid_program(self, tensors: list[Tensor]) -> "Program | None":
        executor = self.executor
        if self.guard and (
            self.checked_at != executor.python_calls
            or (executor.interleaved and (executor.exposed or not self.guard.plain_values_hold()))
        ):
            self.checked_at = executor.python_calls
            self.drop_if_outdated()
        if tensors and self.program and not self.program.work_on(tensors):
            self._set_back("it is given different tensors of its own object")
        return self.program

    def drop_if_outdated(self) -> None:
        if self.guard and (changed := self.guard.changed()):
            self._set_back(f"{changed} keeps changing between its calls")

    def _set_back(self, cause: str) -> None:
        history, self.program, self.guard = self.history, None, None
        history.setbacks += 1
        if history.setbacks > _FREE_SETBACKS + history.calls / _CALLS_PER_SETBACK:
            history.eager_because = cause

    def _call_in_python(self, arguments: tuple[Any, ...], tensors: list[Tensor]) -> Any:
        self.history.calls += 1
        executor = self.executor
        interleaved, executor.interleaved = executor.interleaved, True  # with what this one calls
        try:
            if self.history.eager_because or self.history.calls <= self.history.wait:
                executor.exposed = True  # it may leave a tensor where that Python finds it
                return self.body(*arguments)
            return self._record(arguments, tensors)
        finally:
            executor.interleaved = interleaved
            executor.python_calls += 1

    def _record(self, arguments: tuple[Any, ...], tensors: list[Tensor]) -> Any:
        started, owner = time.perf_counter(), self.captured.owner
        guard = Guard([owner, self.captured.method]) if self.executor.guarded else None
        self.executor.recording = True
        try:
            recording = record(partial(self.body, *arguments), guard.follow if guard else None)
        finally:
            self.executor.recording = False
        try:
            if tensors and [*map(id, signature(arguments)[1])] != [*map(id, tensors)]:
                raise Unsupported("it changes a dict that it is given")
            result = self._adopt(recording, guard, tensors)
        except Unsupported as error:
            self.executor.exposed = True
            self.history.eager_because, result = str(error), recording.returned
        if not self.history.setbacks:  # recording again is part of what a user's code costs
            self.executor.compile_seconds += time.perf_counter() - started
        return result

    def _adopt(self, recording: Recording, guard: Guard | None, tensors: list[Tensor]) -> Any:
        """Make the recording this function's program, if it is pure and replays rightly."""
        from rlexp.capture.comparison import replays_rightly
        from rlexp.capture.explain import explain
        from rlexp.capture.native import Program

        if recording.problem:
            raise Unsupported(recording.problem)
        changed = (guard and guard.arm(recording.used(), tensors)) or ""
        changed_before, self.history.changed = self.history.changed, changed
        if changed:
            self.executor.exposed = True
            self._set_back(cause := f"it changes {changed}, which a replay would skip")
            if changed == changed_before:  # so it isn't something made on first use
                raise Unsupported(cause)
            return recording.returned
        program = Program(recording, self.executor.threads)
        if tensors:
            program.take_arguments(tensors, guard.storages if guard else self._own_storages())
        if program.key == self.history.verified:  # this call is native too, as after no resume
            recording.writes.undo()
            program.run(1, None)
        elif not replays_rightly(program):
            self._set_back("its native results differ from eager torch's")
            return recording.returned
        explain(self.captured.name, program)
        self.program, self.guard, self.history.verified = program, guard, program.key
        return recording.result and fresh_copy(recording.result[0])

    def _own_storages(self) -> set[int]:
        return {t.untyped_storage()._cdata for t in tensors_in(self.captured.owner).values()}
