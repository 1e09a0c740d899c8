"""Threads share out large kernels. They change no result, and are never in the way."""

import multiprocessing
import threading
import time

import pytest
import torch
import torch.nn.functional as F
from capture.replaying import with_gradients

from rlexp.capture import native, team
from rlexp.capture.codegen import module
from rlexp.capture.governor import Governor
from rlexp.capture.native import Program
from rlexp.capture.recorder import record


class AlwaysAll:
    def __init__(self, most):
        self.threads = most

    def note(self, replays, seconds):
        pass


@pytest.fixture(autouse=True)
def _sharing_everything(monkeypatch):
    monkeypatch.setattr(module, "_WORTH_SHARING", 0)
    monkeypatch.setattr(module, "_SMALLEST_PIECE", 20)
    monkeypatch.setattr(native, "_compiler_digest", lambda: "sharing every kernel")
    monkeypatch.setattr(native, "Governor", AlwaysAll)


def network(x, filters, weights):
    hidden = F.conv2d(x, filters, padding=1).relu().flatten(1)
    scores = F.linear(F.layer_norm(hidden, hidden.shape[1:]), weights).log_softmax(1)
    scores = scores + (weights.T.relu()[:600] @ weights[:, :250]).mean()  # it skips zeros
    return scores.cumsum(1).gather(1, scores.argsort(1))


def summing():
    """A recording that adds a network's values and gradients to some totals."""
    torch.manual_seed(0)
    inputs = torch.randn(9, 3, 7, 7), torch.randn(20, 3, 3, 3), torch.randn(70, 980) / 30
    step = with_gradients(network)
    totals = [torch.zeros_like(value) for value in step(*inputs)]

    def add():
        for total, value in zip(totals, step(*inputs), strict=True):
            total.add_(value.detach())

    return record(add), totals


def replayed(recording, totals, threads, times=100):  # often enough for a race to show
    recording.writes.undo()
    program = Program(recording, threads)
    assert program.threads == threads and program.run(times, None) == times
    return torch.cat([total.flatten() for total in totals])


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_threads_change_no_bit_of_the_result(threads):
    case = summing()
    eager = torch.cat([total.flatten() for total in case[1]])
    torch.testing.assert_close(replayed(*case, threads, 1), eager, rtol=1e-3, atol=1e-3)
    assert torch.equal(replayed(*case, threads), replayed(*case, 1))
    assert len(team.team().helpers) >= threads - 1


@pytest.mark.parametrize("place", [0, -1])
def test_any_threads_bad_index_is_reported(place):
    table, rows, out = torch.ones(3), torch.zeros(50_000, dtype=torch.int64), torch.zeros(50_000)
    program = Program(record(lambda: out.copy_(table[rows])), threads=2)
    for _ in range(50):
        rows[place] = 3
        with pytest.raises(IndexError):
            program.run(1, None)
        rows[place] = 0
        assert program.run(1, None) == 1


def test_helpers_go_to_sleep_after_a_call():
    replayed(*summing(), threads=3, times=1)
    seats, deadline = team.team().board.seats[1:3], time.monotonic() + 600
    while not all(seat.asleep for seat in seats):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.posix("fork")
def test_both_sides_of_a_fork_go_on():
    case = summing()
    expected = replayed(*case, threads=2, times=3).tolist()

    def go_on():
        torch.set_num_threads(1)
        assert replayed(*case, threads=2, times=3).tolist() == expected
        assert team.team().helpers[0].is_alive()

    child = multiprocessing.get_context("fork").Process(target=go_on)
    child.start()
    go_on()
    child.join()
    assert child.exitcode == 0


def test_two_of_pythons_threads_may_replay_at_once():
    cases, results = [summing(), summing()], []
    threads = [threading.Thread(target=lambda c=c: results.append(replayed(*c, 2))) for c in cases]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert torch.equal(*results)


def test_the_governor_finds_the_quickest_number_of_threads():
    governor = Governor(most=8)

    def excess(seconds_on):
        """How much longer than need be it takes over 30 s of calls, as a share."""
        best = min(seconds_on.values())
        taken = 0
        for _ in range(calls := round(30 / best)):
            taken += (seconds := seconds_on[governor.threads])
            governor.note(1, seconds)
        return taken / (calls * best) - 1

    assert excess({1: 8e-3, 2: 4.5e-3, 4: 2.5e-3, 8: 1.5e-3}) < 0.02  # an idle machine
    assert excess({1: 8e-3, 2: 11e-3, 4: 14e-3, 8: 20e-3}) < 0.02  # that has become busy
    assert governor.chosen == 1
    excess(some_free := {1: 8e-3, 2: 4.5e-3, 4: 6e-3, 8: 9e-3})
    assert excess(some_free) < 0.02
    excess({1: 8e-3, 2: 7.8e-3, 4: 7.7e-3, 8: 7.6e-3})
    assert governor.chosen == 1  # a core is too much to pay for so little
