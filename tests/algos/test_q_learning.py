"""DQN's losses against values worked out by hand, and its distributions against naive loops."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from probes import DISCRETE, make_agent, set_linear, steps

from rlexp.algos import pick, squared_error

S0, S1 = [1, 0], [0, 1]
# From S0 to S1 with a reward of 1: by action 0, which goes on, and by action 1, which ends.
BATCH = steps([S0, S0], [0, 1], [1, 1], [S1, S1], discount=[0.5, 0])


def tabular(name, **settings):
    """Rows are actions and columns are states. The networks disagree on S1's best action."""
    agent = make_agent(name, **settings)
    set_linear(agent.online[0].actions, [[1, 5], [1.5, 3]])
    set_linear(agent.target.network[0].actions, [[0, 4], [0, 8]])
    return agent


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("dqn", {}, [(1 - 5) ** 2, 0.5**2]),  # y = 1 + 0.5 * 8
        ("double_dqn", {}, [(1 - 3) ** 2, 0.5**2]),  # y = 1 + 0.5 * 4
        ("dqn", {"loss": "huber"}, [4 - 0.5, 0.5**2 / 2]),
    ],
)
def test_losses(name, settings, expected):
    assert tabular(name, **settings).losses(BATCH)[0].tolist() == expected


@pytest.mark.parametrize(("second_target", "y"), [(2, 2), (6, 3)])
def test_clipped_double_takes_the_smaller_value_of_the_first_networks_choice(second_target, y):
    agent = tabular("clipped_double_dqn")
    set_linear(agent.online[1].actions, [[-1, 0], [4, 9]])
    set_linear(agent.target.network[1].actions, [[0, second_target], [0, -7]])
    expected = [(1 - y) ** 2 + (-1 - y) ** 2, (1.5 - 1) ** 2 + (4 - 1) ** 2]
    assert agent.losses(BATCH)[0].tolist() == expected


def test_no_gradient_flows_through_the_target():
    agent = tabular("double_dqn")
    (gradient,) = torch.autograd.grad(agent.losses(BATCH)[0].sum(), agent.online[0].actions.weight)
    assert gradient.tolist() == [[2 * (1 - 3), 0], [2 * (1.5 - 1), 0]]


@pytest.mark.parametrize(
    ("form", "expected"), [("mean", [[9, 11], [23, 17]]), ("max", [[8, 10], [20, 14]])]
)
def test_dueling_centres_each_state_by_itself(form, expected):
    agent = make_agent("dueling_dqn", dueling=form)
    set_linear(agent.online[0].actions, [[1, 6], [3, 0]])
    set_linear(agent.online[0].state, [[10, 20]])
    assert agent.q(torch.eye(2)).tolist() == expected
    assert agent.q(torch.eye(2)[:1]).tolist() == expected[:1]


@pytest.mark.parametrize(("step", "epsilon"), [(0, 0.9), (50, 0.5), (100, 0.1), (900, 0.1)])
def test_epsilon_decays_and_sets_the_share_of_random_actions(step, epsilon):
    spec = replace(DISCRETE, num_envs=20_000)
    agent = tabular("dqn", spec=spec, epsilon=0.1, epsilon_start=0.9, epsilon_decay_steps=100)
    agent.step.fill_(step)
    action, max_q = agent.act(torch.eye(2)[[1] * spec.num_envs])
    assert action.float().mean() == pytest.approx(epsilon / 2, abs=0.015)
    assert (max_q == 5).all()


def test_correlated_exploration_holds_its_actions_and_keeps_its_share():
    spec = replace(DISCRETE, num_envs=20_000)
    agent = tabular("dqn", spec=spec, epsilon=0.6, noise_correlation=0.8)
    actions = [agent.act(torch.eye(2)[[1] * spec.num_envs])[0].numpy() for _ in range(2)]
    assert np.mean(actions) == pytest.approx(0.6 / 2, abs=0.015)
    assert np.corrcoef(actions)[0, 1] == pytest.approx(0.8, abs=0.02)


def test_prioritised_update_weighs_its_losses_and_renews_priorities():
    spec = replace(DISCRETE, num_envs=2)
    settings = {"priority_exponent": 0.5, "importance_start": 0.5, "batch_size": 5}
    agent = tabular("dqn", spec=spec, prioritised=True, **settings)
    agent.remember(BATCH)
    agent.priorities.update(torch.arange(2), torch.tensor([16.0, 1.0]))
    agent.update()  # priorities of 4 and 1: four draws at weight 1/2, and one at weight 1
    assert agent.log.take_means()["loss"] == pytest.approx((4 * 16 / 2 + 0.25) / 5, rel=1e-5)
    assert agent.priorities.levels[0][0, :2].tolist() == pytest.approx([2, 0.5**0.5], rel=1e-5)


def test_noisy_layers_explore_in_training_only():
    agent = make_agent("dqn", noisy=True, epsilon=0)
    set_linear(agent.online[0].actions, [[0.1, 0], [0, 0]])
    obs = torch.eye(2)[:1]
    assert {agent.act_in_training(obs)[0].item() for _ in range(30)} == {0, 1}
    assert agent.q(obs)[0].tolist() == pytest.approx([0.1, 0])


def naive_projection(reward, discount, probabilities, support):
    """Algorithm 1 of the C51 paper, with the case of landing exactly on an atom."""
    projected, spacing = np.zeros(len(support)), support[1] - support[0]
    for atom, probability in zip(support, probabilities, strict=True):
        position = (
            np.clip(reward + discount * atom, support[0], support[-1]) - support[0]
        ) / spacing
        below, above = math.floor(position), math.ceil(position)
        projected[below] += probability * (above - position if above > below else 1)
        projected[above] += probability * (position - below)
    return projected


def target_of(agent, reward, discount, following):
    agent.next_value = lambda _: following
    return agent.td_target(BATCH._replace(obs=reward, reward=reward, discount=discount))


def test_categorical_projection():
    agent = make_agent("c51", atoms=7, v_min=-4, v_max=8)
    cases = [(r, d) for r in (-20, -1.3, 0, 2, 0.7, 20) for d in (0, 0.5, 0.93, 1)]
    logits = torch.randn(len(cases), 7, generator=torch.Generator().manual_seed(0))
    expected = [
        naive_projection(*case, row, np.linspace(-4, 8, 7))
        for case, row in zip(cases, logits.softmax(1).numpy(), strict=True)
    ]
    target = target_of(agent, *torch.tensor(cases).T, logits)
    np.testing.assert_allclose(target, expected, atol=1e-6)


def test_categorical_loss_is_cross_entropy_and_its_priority_is_the_kl():
    agent = make_agent("c51", atoms=3, v_min=0, v_max=4)
    logits = torch.tensor([[0.5, 0.25, 0.25]]).log() + 3
    loss, priority = agent.compare(logits, torch.tensor([[0.5, 0.5, 0]]))
    assert agent.expected(logits).item() == pytest.approx(1.5)
    assert [loss.item(), priority.item()] == pytest.approx([1.5 * math.log(2), 0.5 * math.log(2)])


def test_quantile_loss():
    def naive(ours, theirs):
        total = 0
        for i, quantile in enumerate(ours):
            for u in theirs - quantile:
                huber = u * u / 2 if abs(u) <= 1 else abs(u) - 0.5
                total += abs((2 * i + 1) / (2 * len(ours)) - (u < 0)) * huber / len(theirs)
        return total

    ours, following = np.random.default_rng(0).normal(size=(2, 3, 5)) * 2
    reward, discount = np.array([1, -2, 0.5]), np.array([0.5, 0, 0.9])
    agent = make_agent("qr_dqn", atoms=5)
    target = target_of(agent, *map(torch.tensor, (reward, discount, following)))
    expected = [naive(ours[i], reward[i] + discount[i] * following[i]) for i in range(3)]
    assert agent.compare(torch.tensor(ours), target)[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["dqn", "c51", "qr_dqn"])
def test_a_next_value_that_would_broadcast_is_refused(name):
    agent = make_agent(name)
    agent.next_value = lambda next_obs: torch.zeros(2, 1)
    with pytest.raises(ValueError, match=r"must .*have the shape"):
        agent.losses(BATCH)


def test_the_small_helpers_check_their_shapes():
    with pytest.raises(ValueError, match="pick"):
        pick(torch.zeros(3, 2), torch.zeros(2, dtype=torch.int64))
    with pytest.raises(ValueError, match=r"\(3, 1\)"):
        squared_error(torch.zeros(3, 1), torch.zeros(3))
