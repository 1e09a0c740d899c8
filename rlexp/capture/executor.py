"""The captured functions of one run, and the decorator that marks them."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Any

from torch import Tensor

from rlexp.capture.arguments import signature
from rlexp.capture.draws import call_on_default_stream
from rlexp.capture.function import Function, History
from rlexp.capture.ir import Unsupported

_COMPILED_AT_ONCE = 3  # of one user's function's forms; each later one first has to prove common
_CALLS_TO_PROVE_COMMON = 100
_MOST_FORMS = 2_000


class Executor:
    out_of_users_reach = True
    transient = (
        *("native", "eager_because", "threads", "guarded", "interleaved", "exposed", "recording"),
        *("methods", "histories", "forms", "python_calls", "compile_seconds"),
    )

    def __init__(self, native: bool, threads: int = 1, guarded: bool = True) -> None:
        """Only rlexp's own code may run without `guarded`: its tests hold it to be pure."""
        self.eager_because = _why_not_native() if native else None
        self.native = native and not self.eager_because
        self.threads, self.guarded = threads, guarded
        self.methods: dict[tuple[int, Any], Captured] = {}
        self.histories: dict[str, History] = {}
        self.forms: Counter[str] = Counter()
        self.compile_seconds = 0.0
        self.recording = False
        # Whether a user's Python may run between replays, other than in captured functions.
        self.interleaved = guarded
        self.exposed = True  # whether that Python can get at tensors and modules
        self.python_calls = 0

    def history(self, name: str, form: str) -> History:
        if (key := f"{name}{form}") not in self.histories:
            self.forms[name] += 1
            is_late = self.guarded and self.forms[name] > _COMPILED_AT_ONCE
            self.histories[key] = History(name, wait=_CALLS_TO_PROVE_COMMON * is_late)
        return self.histories[key]

    def name_for(self, owner: object) -> str:
        own = [method for method in self.methods.values() if method.owner is owner]
        is_native = self.native and not any(method.name in self.reasons() for method in own)
        return "native" if is_native else "eager"

    def reasons(self) -> dict[str, str]:
        if self.eager_because:
            return {"everything": self.eager_because}
        reasons, waited, calls = {}, Counter[str](), Counter[str]()
        for history in self.histories.values():
            calls[history.name] += history.calls
            waited[history.name] += min(history.calls, history.wait)
            if history.eager_because:
                reasons[history.name] = history.eager_because
        varied = (name for name in calls if 2 * waited[name] > calls[name])
        return (
            dict.fromkeys(varied, "the shapes or values that it is given keep changing") | reasons
        )

    def save(self) -> dict[str, Any]:
        """With this, a resumed run goes native at the very calls at which an unbroken one would,
        and so rounds alike."""
        for method in self.methods.values():
            for function in method.functions.values():
                function.drop_if_outdated()
        return {key: asdict(history) for key, history in self.histories.items()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.histories = {key: History(**history) for key, history in saved.items()}
        self.exposed |= any(
            h.setbacks or h.eager_because or h.wait for h in self.histories.values()
        )
        self.forms = Counter(history.name for history in self.histories.values())


class Captured:
    """A captured method of one object. It is compiled apart for each form of its arguments."""

    out_of_users_reach = True
    transient = ("method", "owner", "executor", "functions")

    def __init__(self, method: Callable[..., Any], owner: Any) -> None:
        self.method, self.owner, self.executor = method, owner, owner.executor
        self.name = f"{type(owner).__name__}.{method.__name__}"
        self.functions: dict[str, Function] = {}

    def _function(self, arguments: tuple[Any, ...]) -> tuple[Function, list[Tensor]]:
        if not arguments and (function := self.functions.get("()")):  # the usual case, quickly
            return function, []
        try:
            form, tensors = signature(arguments)
        except Unsupported as error:
            form, tensors = "?", []
            self.executor.history(self.name, form).eager_because = str(error)
        if form not in self.functions:
            form = form if len(self.functions) < _MOST_FORMS else "more"
            history = self.executor.history(self.name, form)
            if form == "more":
                history.eager_because = "it is given too many different values"
            self.functions.setdefault(form, Function(self.executor, self, history))
        return self.functions[form], tensors

    def repeat(self, times: int, *arguments: Any, until: Tensor | None = None) -> int:
        """Call it up to `times` times, stopping once `until` is true. Returns how often it ran."""
        if self.executor.native and not self.executor.recording:
            function, tensors = self._function(arguments)
            return function.repeat(times, arguments, tensors, until)
        for done in range(1, times + 1):
            call_on_default_stream(self.method, self.owner, *arguments)
            if until is not None and until:
                return done
        return max(times, 0)

    def alternate(
        self, every: int, other: "Captured", times: int, rounds: int, until: Tensor
    ) -> int:
        """For up to `rounds` rounds, call it `every` times and then `other` `times` times. It may
        stop in any round, but always before `other`. Returns how often this one ran."""
        if rounds == 1 or not self.executor.native:
            return self.repeat(every, until=until)
        return self._function(())[0].alternate(every, other._function(())[0], times, rounds, until)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords:
            bound = inspect.signature(self.method).bind(self.owner, *arguments, **keywords)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"{self.name} is captured, so it takes no keyword-only arguments.")
            arguments = bound.args[1:]
        if self.executor.native and not self.executor.recording:
            function, tensors = self._function(arguments)
            return function.call(arguments, tensors)
        return call_on_default_stream(self.method, self.owner, *arguments)


class captured:
    """Marks a method, of an object with an `executor`, that is recorded once and then replayed."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.__wrapped__ = method

    def __get__(self, owner: Any, kind: Any = None) -> Captured:
        if owner is None:
            return self  # type: ignore[return-value]
        methods, key = owner.executor.methods, (id(owner), self)
        return methods.get(key) or methods.setdefault(key, Captured(self.__wrapped__, owner))

    def __call__(self, owner: Any, *arguments: Any, **keywords: Any) -> Any:
        return self.__get__(owner)(*arguments, **keywords)


@cache
def _why_not_native() -> str | None:
    """Capture leans on private parts of torch, so try it on something small first."""
    try:
        from rlexp.capture.selftest import self_test

        self_test()
    except Exception as error:
        return f"native replay doesn't work here ({type(error).__name__}: {error})"
    return None
