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


def other_mask(self):
    mask = torch.arange(3) == self.x.argmax()
    picked = self.x[mask] + 1
    mask.copy_(mask.roll(1))
    self.x[mask] = picked


def volume(self):
    """It gives 0 at first, as a replay that missed the work would."""
    cubes = (self.x[0] - 1).expand(2, 1, 2, 2, 2)
    self.x.add_(1 + torch.conv3d(cubes, torch.ones(1, 1, 2, 2, 2)).sum().tanh())


UNREPLAYABLE = {
    "item": (lambda self: self.x.add_(self.x[0].item() / 9), "host"),
    "if": (lambda self: self.x.add_(1 if self.x[0] < 9 else 2), "host"),
    "tolist": (lambda self: self.x.add_(1 if self.x.tolist()[0] < 9 else 2), "tolist"),
    "numpy": (lambda self: self.x.add_(1 if self.x.numpy()[0] < 9 else 2), "numpy"),
    "asarray": (lambda self: self.x.add_(1 if np.asarray(self.x)[0] < 9 else 2), "host"),
    "python_random": (lambda self: self.x.add_(random.random() < 0.1), "random.random"),
    "numpy_random": (lambda self: self.x.add_(int(np.random.rand() < 0.1)), "np.random.rand"),  # noqa: NPY002
    "own_generator": (lambda self: self.x.add_(int(self.rng.random() < 0.1)), "rng"),
    "torch_random": (
        lambda self: self.x.add_(torch.rand(3, generator=torch.default_generator)),
        "generator",
    ),
    "counter": (counter, "count"),
    "global_counter": (global_counter, "CALLS"),
    "rebinding": (rebinding, "self.x"),
    "vector_to_parameters": (vector_to_parameters, "layer"),
    "assign": (assigning, "layer"),
    "missing_op": (lambda self: self.x.add_(self.x.cummax(0)[0]), "cummax"),
    "mask": (lambda self: self.x.add_(self.x[self.x < 9].cumsum(0).sum()), "mask"),
    "rows_picked": (lambda self: self.x.add_(len(self.x[self.x < 9])), "mask"),
    "shape_picked": (lambda self: self.x.add_(self.x[self.x < 9].shape[0]), "mask"),
    "other_mask": (other_mask, "mask"),
    "nonzero": (lambda self: self.x.add_(len((self.x < 9).nonzero())), "nonzero"),
    "equal": (lambda self: self.x.add_(1 + torch.equal(self.x, self.x * 0 + 5)), "equal"),
    "by_a_library": (volume, "convolution"),
    "old_constructor": (lambda self: self.x.add_(torch.Tensor([*self.x]) / 9), "host"),
    "old_integers": (lambda self: self.x.add_(torch.LongTensor([*self.x.long()]) % 2), "host"),
    "by_keyword": (lambda self: self.x.add_(torch.tensor(data=[*self.x]) / 9), "host"),
    "listed_index": (lambda self: self.x.add_(self.x[[[self.x.argmin(), 0, 0]],][0] % 3), "host"),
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
    owner = Owner(lambda self: self.x.add_(1))
    assert owner.step.repeat(0) == 0
    owner.step()
    owner.step.functions["()"].body = None  # no Python runs from here on
    assert owner.step.repeat(999) == 999
    assert owner.step.repeat(0) == 0
    assert owner.x.tolist() == [1_001] * 3
    assert owner.executor.name_for(owner) == "native"


def test_repeat_stops_at_the_flag():
    for is_native in (True, False):
        owner = Owner(lambda self: self.done.copy_(self.x.add_(1)[0] > 20), is_native)
        assert owner.step.repeat(100, until=owner.done) == 20


def test_a_value_that_changes_between_the_first_calls_goes_eager():
    owner = Owner(lambda self: self.x.mul_(self.scale))
    for owner.scale in (2.0, 3.0, 4.0):
        owner.step()
    assert owner.x.tolist() == [24.0] * 3


@pytest.mark.parametrize("change", [{"scale": 2.0}, {"x": torch.full((3,), 2.0)}])
def test_a_late_change_counts_from_the_very_next_call(change):
    owner = run(lambda self: self.x.mul_(self.scale).add_(0), native=True)
    vars(owner).update(change)
    owner.step()
    assert owner.x.tolist() == [2.0] * 3
    assert owner.executor.name_for(owner) == "native"


def test_a_change_that_the_function_never_reads_costs_nothing():
    owner = run(lambda self: self.x.mul_(self.scale), native=True)
    for owner.count in range(9):
        owner.scale = float("1.0")  # a new object, and the same number
        owner.step()
    assert [history.setbacks for history in owner.executor.histories.values()] == [0]


def test_a_print_prints_every_time(capsys):
    run(lambda self: print("hello"), native=True)
    assert capsys.readouterr().out == "hello\n" * 40


class Calculator(Owner):
    @captured
    def compute(self, *arguments):
        return self.body(self, *arguments)


def test_tensors_go_in_and_come_out_without_a_new_recording():
    owner = Calculator(lambda self, a, b, power: ((a * self.x) ** power, {"b": b.add_(1).sum()}))
    given = [(torch.full((3,), float(n)), torch.zeros(2) + n) for n in range(5)]
    results = [owner.compute(a, b, 2) for a, b in given]
    assert [first[0].item() for first, _ in results] == [0, 1, 4, 9, 16]
    assert [second["b"].item() for _, second in results] == [2, 4, 6, 8, 10]
    assert [b[0].item() for _, b in given] == [1, 2, 3, 4, 5]
    assert [(h.calls, h.setbacks) for h in owner.executor.histories.values()] == [(5, 0)]
    assert owner.executor.reasons() == {}


@pytest.mark.parametrize("order", ["ooxo", "xoxo", "xxxx"])
def test_an_argument_that_is_also_the_objects_own_tensor(order):
    def results(native):
        owner = Calculator(lambda self, given: self.x.add_(1) * given, native)
        return [owner.compute(owner.x if kind == "x" else torch.ones(3))[0] for kind in order]

    assert results(True) == results(False)


@pytest.mark.parametrize(
    ("body", "argument", "cause"),
    [
        (lambda self, _: self.x, None, "didn't make"),
        (lambda self, given: given * 2, torch.ones(3, requires_grad=True), "gradient"),
        (lambda self, given: self.x * len(given), [1, 2], "list"),
    ],
)
def test_other_arguments_and_results_work_in_eager_torch(body, argument, cause):
    owner = Calculator(body)
    for _ in range(3):
        result, expected = owner.compute(argument), body(owner, argument)
        assert result.equal(expected) and result.requires_grad == expected.requires_grad
    assert cause in owner.executor.reasons()["Calculator.compute"]


def test_a_number_that_is_new_each_time_is_not_compiled_each_time():
    owner = Calculator(lambda self, number: self.x * number)
    assert [owner.compute(n)[0].item() for n in range(30)] == list(range(30))
    assert sum(bool(history.verified) for history in owner.executor.histories.values()) == 3
    assert "keep changing" in owner.executor.reasons()["Calculator.compute"]


def test_the_switch_explains_and_changes_no_number(monkeypatch, capsys):
    def body(self):
        self.x.copy_(self.layer(self.x[None])[0].tanh())

    quiet = run(body, native=True).x
    monkeypatch.setenv("RLEXP_EXPLAIN", "2")
    assert torch.equal(run(body, native=True).x, quiet)
    printed = capsys.readouterr().err
    assert re.match(r"Owner.step: 3 ops in \d kernels, [\d.]+ us a call", printed)
    assert "addmm(3, 1x3, 3x3)" in printed and "kernel 0:" in printed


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


def test_a_tie_that_rounding_breaks_either_way_is_no_mismatch(monkeypatch):
    """Saturated scores don't move with their inputs, so only the tie itself gives it away."""
    monkeypatch.setitem(
        pointwise.POINTWISE, "sign", lambda x: (x > 0).to(x.dtype) + (x > 1.5).to(x.dtype) * 2e-7
    )
    monkeypatch.setattr(native, "_compiler_digest", lambda: "rounding another way")
    scores = torch.tensor([1.0, 2.0])
    owner = run(lambda self: self.done.copy_(scores.sign().argmax(0)), native=True)
    assert owner.executor.reasons() == {}
