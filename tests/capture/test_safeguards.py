"""Whatever a function does, it gives eager's numbers or says why not."""

import random
import re
import sys

import numpy as np
import pytest
import torch
from torch import nn

from rlexp.capture import Executor, captured, executor, native
from rlexp.capture.lowering import pointwise
from rlexp.errors import RunFailed

CALLS = 0


class Owner:
    def __init__(self, body, native=True):
        self.executor, self.body = Executor(native), body
        self.x, self.done = torch.ones(3), torch.tensor(False)
        self.count, self.scale, self.rng = 0, 1.0, np.random.default_rng(0)
        self.layer = nn.Linear(3, 3).requires_grad_(False)

    @captured
    def step(self):
        self.body(self)


def run(body, native, calls=40):
    global CALLS
    CALLS = 0
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    torch.manual_seed(0)
    owner = Owner(body, native)
    for _ in range(calls):
        owner.step()
    return owner


def counter(self):
    self.count += 1
    self.x.add_(2 if self.count > 10 else 1)


def global_counter(self):
    global CALLS
    CALLS += 1
    self.x.add_(2 if CALLS > 10 else 1)


def rebinding(self):
    self.x = self.x + 1


def vector_to_parameters(self):
    vector = nn.utils.parameters_to_vector(self.layer.parameters())
    nn.utils.vector_to_parameters(vector * 0.9, self.layer.parameters())
    self.x.add_(self.layer.bias)


def assigning(self):
    halved = {name: value * 0.9 for name, value in self.layer.state_dict().items()}
    self.layer.load_state_dict(halved, assign=True)
    self.x.add_(self.layer.bias)


UNREPLAYABLE = {
    "item": (lambda self: self.x.add_(self.x[0].item() / 9), "host"),
    "if": (lambda self: self.x.add_(1 if self.x[0] < 9 else 2), "host"),
    "tolist": (lambda self: self.x.add_(1 if self.x.tolist()[0] < 9 else 2), "tolist"),
    "numpy": (lambda self: self.x.add_(1 if self.x.numpy()[0] < 9 else 2), "numpy"),
    "asarray": (lambda self: self.x.add_(1 if np.asarray(self.x)[0] < 9 else 2), "host"),
    "python_random": (lambda self: self.x.add_(random.random() < 0.1), "Python's random"),
    "numpy_random": (lambda self: self.x.add_(int(np.random.rand() < 0.1)), "NumPy's random"),  # noqa: NPY002
    "own_generator": (lambda self: self.x.add_(int(self.rng.random() < 0.1)), "rng"),
    "torch_random": (lambda self: self.x.add_(torch.rand(3)), "rand"),
    "counter": (counter, "count"),
    "global_counter": (global_counter, "CALLS"),
    "rebinding": (rebinding, r"\(x\)"),
    "vector_to_parameters": (vector_to_parameters, "layer"),
    "assign": (assigning, "layer"),
    "missing_op": (lambda self: self.x.add_(self.x.erf()), "erf"),
    "mask": (lambda self: self.x.add_(self.x[self.x < 9].sum()), "mask"),
    "half": (lambda self: self.x.add_(self.x.half().sin()), "float16"),
}


@pytest.mark.parametrize("name", UNREPLAYABLE)
def test_what_cannot_be_replayed_runs_eager_and_names_the_cause(name):
    body, cause = UNREPLAYABLE[name]
    owner = run(body, native=True)
    assert torch.equal(owner.x, run(body, native=False).x)
    assert owner.executor.name_for(owner) == "eager"
    assert re.search(cause, *owner.executor.reasons().values())


def test_a_sound_function_runs_natively_once_for_each_call():
    bodies = []
    owner = Owner(lambda self: (bodies.append(1), self.x.add_(1)))
    assert owner.step.repeat(1_000) == 1_000
    assert owner.x.tolist() == [1_001] * 3
    assert owner.executor.name_for(owner) == "native"
    assert len(bodies) < 5


def test_repeat_stops_at_the_flag():
    for is_native in (True, False):
        owner = Owner(lambda self: self.done.copy_(self.x.add_(1)[0] > 20), is_native)
        assert owner.step.repeat(100, until=owner.done) == 20


def test_checks_leave_no_trace_on_the_numbers(monkeypatch):
    def body(self):
        self.x.copy_((self.layer(self.x) * 3).tanh().exp())

    rarely = run(body, native=True).x
    monkeypatch.setattr(executor, "_FIRST_CHECKS", 100)
    assert torch.equal(run(body, native=True).x, rarely)


def test_a_value_that_changes_between_the_first_calls_goes_eager():
    owner = Owner(lambda self: self.x.mul_(self.scale))
    for owner.scale in (2.0, 3.0, 4.0):
        owner.step()
    assert owner.x.tolist() == [24.0] * 3


@pytest.mark.parametrize("change", [{"scale": 2.0}, {"x": torch.zeros(3)}])
def test_a_late_change_stops_the_run(change):
    owner = run(lambda self: self.x.mul_(self.scale), native=True)
    vars(owner).update(change)
    owner.executor.watch_for_changes(owner)
    with pytest.raises(RunFailed, match="step can't be replayed"):
        owner.step()


def test_a_late_change_that_the_function_ignores_is_harmless():
    owner = run(lambda self: self.x.add_(1), native=True)
    owner.count += 1
    owner.executor.watch_for_changes(owner)
    owner.step()
    assert owner.x[0] == 42


def test_a_wrong_lowering_never_reaches_the_results(monkeypatch):
    monkeypatch.setitem(pointwise.POINTWISE, "sin", lambda x: x.call("cos"))
    monkeypatch.setattr(native, "_compiler_digest", lambda: "with a planted bug")

    def body(self):
        self.x.add_(self.x.sin() + 2)

    owner = run(body, native=True)
    assert torch.equal(owner.x, run(body, native=False).x)
    assert "differ from eager" in owner.executor.reasons()["Owner.step"]


def test_a_failed_self_test_runs_everything_eager(monkeypatch):
    monkeypatch.setitem(sys.modules, "rlexp.capture.selftest", None)
    monkeypatch.setattr(executor, "_why_not_native", executor._why_not_native.__wrapped__)
    owner = run(lambda self: self.x.add_(1), native=True)
    assert owner.x[0] == 41
    assert owner.executor.name_for(owner) == "eager"
    assert "doesn't work here" in owner.executor.reasons()["everything"]


def test_a_damaged_cache_file_is_compiled_again(monkeypatch, tmp_path):
    monkeypatch.setenv("RLEXP_CACHE", str(tmp_path))
    for _ in range(2):
        monkeypatch.setattr(native, "_loaded", {})
        assert run(lambda self: self.x.add_(7), native=True).x[0] == 281
        for path in tmp_path.iterdir():
            path.write_bytes(path.read_bytes()[:100])
    assert list(tmp_path.iterdir())


def test_a_change_after_the_last_call_fails_the_run():
    owner = run(lambda self: self.x.mul_(self.scale), native=True)
    owner.body = lambda self: None
    with pytest.raises(RunFailed, match="body changed"):
        owner.executor.watch_for_changes(owner, last_time=True)


def test_a_tie_that_rounding_breaks_either_way_is_no_mismatch(monkeypatch):
    """Saturated scores don't move with their inputs, so only the tie itself gives it away."""
    monkeypatch.setitem(
        pointwise.POINTWISE, "sign", lambda x: (x > 0).to(x.dtype) + (x > 1.5).to(x.dtype) * 2e-7
    )
    monkeypatch.setattr(native, "_compiler_digest", lambda: "rounding another way")
    scores = torch.tensor([1.0, 2.0])
    owner = run(lambda self: self.done.copy_(scores.sign().argmax(0)), native=True)
    assert owner.executor.reasons() == {}
