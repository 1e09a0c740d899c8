"""PQN's targets against a naive loop, and its layer norm against torch's."""

import pytest
import torch
from probes import algo, train
from torch.nn import functional as F

from rlexp.networks.torsos import LayerNorm


@pytest.mark.parametrize("length", [8, 32])  # the longer takes the shortcut to V(s')
def test_targets_equal_a_naive_loops_under_a_mask(length, tmp_path):
    settings = algo("pqn", rollout_steps=length, lr=1e-30, q_lambda=0.6, gamma=0.9, epsilon=1)
    env = {"id": "Taxi-v4", "masks": True, "num_envs": 3, "max_episode_steps": 5}
    agent = train(tmp_path, settings, env, 3 * length).agent
    steps = agent.buffer.steps
    with torch.no_grad():
        q = agent.online.actions(steps.next_obs)
    best = q.masked_fill(~steps.next_mask, -torch.inf).amax(1)
    assert (best < q.amax(1)).any()
    wanted = torch.zeros(3 * length)
    for row in reversed(range(3 * length)):
        following = best[row] if steps.end[row] or row + 3 >= 3 * length else wanted[row + 3]
        wanted[row] = steps.reward[row] + steps.discount[row] * (0.4 * best[row] + 0.6 * following)
    torch.testing.assert_close(steps.q_target, wanted)


def test_layer_norm_is_over_units_or_channels():
    rows, images = torch.randn(5, 7), torch.randn(2, 4, 3, 3)
    torch.testing.assert_close(LayerNorm()(rows), F.layer_norm(rows, [7], eps=1e-6))
    by_pixel = F.layer_norm(images.movedim(1, -1), [4], eps=1e-6).movedim(-1, 1)
    torch.testing.assert_close(LayerNorm()(images), by_pixel)
