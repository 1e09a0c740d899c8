"""Sums over a rollout."""

import pytest
import torch
from probes import steps

from rlexp.algos.base.returns import at_episode_start, discounted_sums, sums_ahead
from rlexp.buffers.rollout import Rollout
from rlexp.core.spec import Spec


@pytest.mark.parametrize("length", [1, 2, 3, 8, 9, 100])
def test_discounted_sums_equal_a_loop(length):
    values, factors = torch.rand(2, length, 3, generator=torch.Generator().manual_seed(0))
    expected = values.clone()
    for time in reversed(range(length - 1)):
        expected[time] += factors[time] * expected[time + 1]
    torch.testing.assert_close(discounted_sums(values, factors), expected)


def test_sums_stop_at_each_envs_own_episode_ends_and_at_padding():
    rollout = Rollout(Spec((1,), choices=(2,), num_envs=2), length=5)
    rollout.steps.reward.fill_(99)
    for end in ([False, True], [True, False], [False, False], [False, False]):
        rollout.add(steps([[0], [0]], [0, 0], [1, 8], [[0], [0]], [0.5, 0.5], end))
    batch = rollout.first(10, padded=True)
    sums = sums_ahead(batch, 2, batch.reward)
    assert sums.view(5, 2).T[:, :4].tolist() == [[1.5, 1, 1.5, 1], [8, 14, 12, 8]]
    assert at_episode_start(batch, 2, sums).view(5, 2).T[:, :4].tolist() == [
        [1.5] * 4,
        [8, 14, 14, 14],
    ]
    assert batch.mean(batch.reward) == 4.5
    assert batch.variance(batch.reward) == 3.5**2
