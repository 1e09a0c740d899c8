"""The replay buffer, its frame store and its priorities against naive ones."""

import numpy as np
import psutil
import pytest
import torch
from probes import steps

from rlexp.buffers.priorities import Priorities
from rlexp.buffers.replay import Replay
from rlexp.core.machine import total_memory
from rlexp.core.randomness import Random
from rlexp.core.spec import Spec
from rlexp.errors import UserError


def counter_steps(envs, depth, ending, seed=0):
    """Steps in which every frame is a new number. `ending` gives 0, 1 (terminal) or 2 (limit)."""
    rng, frames, ages = np.random.default_rng(seed), iter(range(1, 10**6)), [0] * envs
    stacks = [[next(frames)] * depth for _ in range(envs)]
    while True:
        rows = []
        for env, stack in enumerate(stacks):
            ages[env] += 1
            end, following = ending(rng, ages[env]), [*stack[1:], next(frames)]
            rows.append(
                (stack, rng.integers(9), rng.integers(9), following, 0.5 * (end != 1), end > 0)
            )
            stacks[env], ages[env] = ([next(frames)] * depth, 0) if end else (following, ages[env])
        yield rows


def naive_n_step(history, n):
    obs, action, *_ = history[0]
    total, factor = 0, 1
    for step in history[:n]:
        _, _, reward, next_obs, discount, end = step
        total, factor = total + factor * reward, factor * discount
        if end:
            break
    return [obs, action, total, next_obs, factor, end]


ENDINGS = {
    "limit of 3": lambda rng, age: 2 * (age == 3),
    "every step": lambda rng, age: 1,
    "never": lambda rng, age: 0,
    "at random": lambda rng, age: int(rng.choice(3, p=[0.7, 0.15, 0.15])),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("envs", "depth", "n_step", "capacity"),
    [(1, 4, 1, 10), (1, 1, 3, 10), (3, 4, 3, 10), (3, 1, 5, 9), (2, 3, 2, 1)],
)
def test_replay_equals_a_naive_buffer_after_every_step(envs, depth, n_step, capacity, ending):
    buffer = Replay(
        Spec((depth,), choices=(9,), num_envs=envs, frame_stack=depth), capacity, n_step
    )
    source, added = counter_steps(envs, depth, ENDINGS[ending]), []
    for _ in range(60):
        rows = next(source)
        added.append((buffer.add(steps(*zip(*rows, strict=True))), rows))
        kept = added[-(buffer.size // envs) :]
        stored = buffer[torch.cat([slots for slots, _ in kept])]
        expected = [
            naive_n_step([rows[env] for _, rows in kept[time:]], n_step)
            for time in range(len(kept))
            for env in range(envs)
        ]
        assert [
            list(row) for row in zip(*(c.tolist() for c in stored[:6]), strict=True)
        ] == expected


def test_three_step_returns_in_episodes_of_two_steps():
    buffer = Replay(Spec((1,), choices=(2,)), 10, n_step=3)
    for obs, reward, end in [(0, 1, False), (1, 2, True), (10, 100, False)]:
        buffer.add(steps([[obs]], [0], [reward], [[obs + 1]], [0.5], [end]))
    first = buffer[torch.tensor([0])]
    assert (first.reward, first.discount, first.next_obs) == (1 + 0.5 * 2, 0.5**2, 2)


def test_uniform_draws_cover_the_filled_slots_only():
    buffer = Replay(Spec((1,), choices=(2,)), 10)
    for filled in range(1, 13):
        buffer.add(steps([[0]], [0], [0], [[0]], [0]))
        assert set(buffer.draw(Random(0), 500).tolist()) == set(range(min(filled, 10)))


def test_a_million_atari_transitions_need_under_7_5_gb():
    """Measures the resident memory of a part of a full-sized buffer, and scales it."""
    spec, part = Spec((4, 84, 84), torch.uint8, (6,), num_envs=50, frame_stack=4), 50_000
    if total_memory() < 14.5e9:
        pytest.skip("this machine would refuse the buffer")
    obs = torch.ones(50, 4, 84, 84, dtype=torch.uint8)
    step = steps([0], [0] * 50, [0] * 50, [0], [1] * 50)._replace(obs=obs, next_obs=obs)
    Replay(spec, 50).add(step)  # so that torch's own start-up isn't counted
    resident = [psutil.Process().memory_info().rss]
    buffer = Replay(spec, 1_000_000)
    resident.append(psutil.Process().memory_info().rss)
    for time in range(1, part // 50 + 1):
        buffer.add(step._replace(end=torch.full([50], time % 500 == 0)))
    resident.append(psutil.Process().memory_info().rss)
    fixed, filling = np.diff(resident)
    print(f"{fixed / 1e6:.0f} MB at the start, and {filling / part:,.0f} bytes a transition")
    assert 6e9 < fixed + filling * 1e6 / part < 7.5e9


def test_a_buffer_that_cannot_fit_is_refused_with_both_sizes():
    with pytest.raises(UserError, match=r"needs 28,\d+\.\d GB and this machine has [\d,.]+ GB"):
        Replay(Spec((4, 84, 84), torch.uint8, (6,), frame_stack=4), 2 * 10**9)


def part_filled(size, errors):
    priorities = Priorities(size, exponent=0.5)
    priorities.add(torch.arange(len(errors)))
    priorities.update(torch.arange(len(errors)), torch.as_tensor(errors))
    return priorities


@pytest.mark.parametrize(("size", "filled"), [(1, 1), (16, 16), (17, 17), (5_000, 300)])
def test_prioritised_frequencies(size, filled):
    errors = np.random.default_rng(0).uniform(0.1, 3, filled) ** 2
    priorities, random = part_filled(size, errors), Random(0)
    drawn = torch.cat([priorities.draw(random, 1_000) for _ in range(100)])
    expected = 100_000 * errors**0.5 / (errors**0.5).sum()
    assert (abs(np.bincount(drawn) - expected) < 4 * expected**0.5).all()

    shares = np.random.default_rng(1).random(1_000)
    naive = expected.cumsum().searchsorted(shares * 100_000)
    assert priorities.find(torch.tensor(shares)).tolist() == naive.tolist()


@pytest.mark.parametrize("filled", [1, 16, 17, 257, 300])
def test_a_draw_at_the_very_top_finds_a_filled_slot(filled):
    priorities = part_filled(5_000, np.random.default_rng(0).random(filled))
    shares = torch.tensor([0, 1 - 2**-53, 1, 1.01], dtype=torch.float64)
    assert priorities.find(shares).tolist() == [0, *[filled - 1] * 3]


def test_importance_weights_and_the_priority_of_a_new_step():
    priorities = part_filled(100, [1.0, 16.0, 81.0])
    priorities.add(torch.tensor([3]))  # the priorities are now 1, 4, 9 and 9
    weights = priorities.weights(torch.arange(4), beta=0.5)
    assert weights.tolist() == pytest.approx([1, 1 / 2, 1 / 3, 1 / 3], rel=1e-5)


def test_extras_are_of_the_first_step_unless_they_are_about_the_next():
    buffer = Replay(Spec((1,), choices=(2,)), 10, n_step=2)
    for time in range(3):
        step = steps([[time]], [0], [0], [[time + 1]], [0.5])
        buffer.add(
            step.replace(mask=torch.tensor([[time, 0]]), next_mask=torch.tensor([time + 1.0]))
        )
    batch = buffer[torch.tensor([0, 2])]
    assert (batch.mask.tolist(), batch.next_mask.tolist()) == ([[0, 0], [2, 0]], [2, 3])
