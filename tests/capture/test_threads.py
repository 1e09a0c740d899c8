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
from rlexp.capture.native import Program
from rlexp.capture.recorder import record
from rlexp.capture.team import Governor


@pytest.fixture(autouse=True)
def _sharing_everything(monkeypatch):
    monkeypatch.setattr(module, "_WORTH_SHARING", 0)
    monkeypatch.setattr(module, "_SMALLEST_PIECE", 20)
    monkeypatch.setattr(native, "_compiler_digest", lambda: "sharing every kernel")
    monkeypatch.setattr(team.team(), "governor", Governor())
    monkeypatch.setattr(team, "_MOST_LOST", 1)  # however busy this machine is


def network(x, filters, weights):
    hidden = F.conv2d(x, filters, padding=1).relu().flatten(1)
    scores = F.linear(F.layer_norm(hidden, hidden.shape[1:]), weights).log_softmax(1)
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


def test_the_governor_uses_the_cores_that_are_free(monkeypatch):
    monkeypatch.setattr(team, "_MOST_LOST", 0.15)
    governor = Governor()

    def windows(count, free):
        used = []
        for _ in range(count):
            used.append(threads := min(governor.limit, 4))
            governor.note(threads, 0.11, 0.11 * min(free / threads, 1))
        return used

    assert windows(50, free=4) == [4] * 50
    assert windows(500, free=1).count(1) > 0.95 * 500
    assert windows(500, free=0.5)[9:] == [1] * 491  # with no core to itself, it doesn't even try
    assert windows(500, free=2).count(2) > 0.8 * 500
    assert windows(200, free=4)[-9:] == [4] * 9
