"""Decides how each captured function runs, and keeps checking that this is right.

The contract is that of CUDA graphs: fixed shapes, state in tensors that are updated in place, and
no reading of tensors on the host. A function that breaks it runs in eager torch.
"""

import time
from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rlexp.capture.comparison import agree, nearly_tied, nudged
from rlexp.capture.python_state import PythonState
from rlexp.errors import RunFailed

if TYPE_CHECKING:
    from rlexp.capture.native import Program
    from rlexp.capture.recorder import Recording

_FIRST_CHECKS = 2  # calls that are all checked against eager
_CHECK_GROWTH = 32  # then each check is so many times later than the last
_DOUBT_PER_MISMATCH = 4  # so many more checks; a fault will show again in them
_NUDGES = 8


class Executor:
    """The captured functions of one run."""

    transient = ("functions", "compile_seconds", "recording", "trusted", "native", "eager_because")

    def __init__(self, native: bool, threads: int = 1) -> None:
        self.eager_because = _why_not_native() if native else None
        self.native, self.threads = native and not self.eager_because, threads
        self.functions: list[Function] = []
        self.compile_seconds = 0.0
        self.recording = False
        self.trusted = False  # whether these functions passed their checks before a resume

    def name_for(self, owner: object) -> str:
        own = [function for function in self.functions if function.owner is owner]
        return "native" if self.native and not any(f.eager_because for f in own) else "eager"

    def reasons(self) -> dict[str, str]:
        if self.eager_because:
            return {"everything": self.eager_because}
        return {f.name: f.eager_because for f in self.functions if f.eager_because}

    def python_changed(self, what: str) -> None:
        """Any recording may have relied on the old value, so all run eager from here on."""
        if self.native and self.functions:
            self.stay_eager(f"Python state changes as it runs ({what})")

    def stay_eager(self, cause: str) -> None:
        self.native, self.eager_because = False, cause
        for function in self.functions:
            function.program = None

    def watch_for_changes(self, owner: object, last_time: bool = False) -> None:
        """Have its functions checked on their next call if its Python values have changed."""
        replayed = [f for f in self.functions if f.owner is owner and f.program]
        state = PythonState(owner) if replayed else None
        for function in replayed:
            if state and (changed := state.difference(function.python_state)):
                function.next_check = 0
                if last_time:
                    function.give_up(f"{changed} changed after it was recorded")


class Function:
    """One function with fixed arguments."""

    def __init__(
        self, executor: Executor, owner: object, name: str, body: Callable[[], Any]
    ) -> None:
        self.executor, self.owner, self.name, self.body = executor, owner, name, body
        self.program: Program | None = None
        self.eager_because: str | None = None
        self.calls = self.checks = self.doubt = 0
        self.next_check: float = 0
        self.python_state = PythonState(None)  # as its last recorded call left it
        executor.functions.append(self)

    def repeat(self, times: int, until: Tensor | None = None) -> int:
        """Run up to `times` times, stopping once `until` is true. Returns how often it ran."""
        if self.calls < self.next_check and self.program and not self.executor.recording:
            done = self.program.run(times, until)
            self.calls += done
            return done
        for done in range(1, times + 1):
            if self.eager_because or self.executor.recording or not self.executor.native:
                self.body()
            elif self.calls < self.next_check:
                return done - 1 + self.repeat(times - done + 1, until)
            else:
                self._checked_call()
            if until is not None and until:
                return done
        return times

    def _checked_call(self) -> None:
        """Record an eager call. If it can be replayed, undo it, replay it and compare."""
        from rlexp.capture.recorder import record

        started, first = time.perf_counter(), self.program is None
        before = PythonState(self.owner, generators=True)
        self.executor.recording = True
        try:
            recording = record(self.body)
        finally:
            self.executor.recording = False
        earlier, self.python_state = self.python_state, PythonState(self.owner, generators=True)
        if changed := self.python_state.difference(before):
            self.executor.python_changed(changed)
        elif cause := self._why_not_replayable(recording):
            self.give_up(cause)
        elif changed := None if first else before.difference(earlier, generators=False):
            self.executor.python_changed(changed)
        else:
            self._replay_and_compare(recording)
        self.calls, self.checks = self.calls + 1, self.checks + 1
        soon = self.doubt or self.checks < _FIRST_CHECKS
        self.next_check = 0 if soon else self.calls * _CHECK_GROWTH
        if first:
            self.executor.compile_seconds += time.perf_counter() - started

    def _why_not_replayable(self, recording: "Recording") -> str | None:
        from rlexp.capture.ir import Unsupported
        from rlexp.capture.native import Program

        if recording.problem:
            return recording.problem
        if self.program:
            return self.program.recording.difference(recording)
        try:
            self.program = Program(recording, self.executor.threads)
        except Unsupported as error:
            return str(error)
        return None

    def _replay_and_compare(self, recording: "Recording") -> None:
        assert self.program
        writes = recording.writes
        expected = writes.read()
        writes.undo()
        before = writes.read()
        self.program.run(1, None)
        replayed = writes.read()
        if all(map(agree, before, expected, replayed)) or self._turns_on_rounding(
            recording, before, replayed
        ):
            self.doubt = max(self.doubt - 1, 0)
            return
        self.doubt += _DOUBT_PER_MISMATCH
        if self.calls == self.checks and not self.executor.trusted:  # nothing rests on it yet
            writes.undo()
            writes.write(expected)
        if self.doubt >= 3 * _DOUBT_PER_MISMATCH:
            self.give_up("its native results differ from eager torch's")

    def _turns_on_rounding(
        self, recording: "Recording", before: list[Tensor], replayed: list[Tensor]
    ) -> bool:
        """Whether an argmax was tied, or the replay disagrees even with itself when its inputs
        change in the last digit. A mismatch then says nothing."""
        assert self.program
        if any(map(nearly_tied, recording.choices)):
            return True
        writes, sensitive = recording.writes, False
        for attempt in range(_NUDGES):
            writes.undo()
            with nudged(recording.floats(), attempt):
                self.program.run(1, None)
                sensitive = sensitive or not all(map(agree, before, replayed, writes.read()))
                writes.undo()
        self.program.run(1, None)
        return sensitive

    def give_up(self, cause: str) -> None:
        if self.calls > self.checks or (self.doubt and self.executor.trusted):
            raise RunFailed(
                f"{self.name} can't be replayed: {cause}. Results so far may be wrong. "
                "Keep changing values in tensors, updated in place, or train afresh with "
                "device.capture=false."
            )
        self.program, self.eager_because = None, cause


class Captured:
    """A captured method of one object. Its arguments are constants: each set is compiled apart."""

    transient = ("method", "owner", "variants")

    def __init__(self, method: Callable[..., None], owner: Any) -> None:
        self.method, self.owner = method, owner
        self.variants: dict[tuple[Hashable, ...], Function] = {}

    def repeat(self, times: int, *constants: Hashable, until: Tensor | None = None) -> int:
        if (function := self.variants.get(constants)) is None:
            body, name = partial(self.method, self.owner, *constants), self.method.__qualname__
            function = self.variants[constants] = Function(
                self.owner.executor, self.owner, name, body
            )
        return function.repeat(times, until)

    def __call__(self, *constants: Hashable) -> None:
        self.repeat(1, *constants)


def captured(method: Callable[..., None]) -> cached_property[Captured]:
    """Marks a method, of an object with an `executor`, that is recorded once and then replayed."""
    return cached_property(lambda owner: Captured(method, owner))


@cache
def _why_not_native() -> str | None:
    """Capture leans on private parts of torch, so try it on something small first."""
    try:
        from rlexp.capture.selftest import self_test

        self_test()
    except Exception as error:
        return f"native replay doesn't work here ({type(error).__name__}: {error})"
    return None
