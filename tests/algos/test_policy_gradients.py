"""REINFORCE, Actor-Critic and PPO against exact answers."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from probes import CONTINUOUS, DISCRETE, fill, make_agent, set_linear, steps
from pytest import approx

from rlexp.core.holdings import tensors
from rlexp.core.spec import Spec

WEIGHTS = ["return", "reward_to_go", "baseline", "q", "advantage", "td_error"]

# A small MDP, indexed by state and action. State 3 is terminal, and episodes start in state 0.
MOVES = torch.tensor(
    [
        [[0.0, 0.7, 0.2, 0.1], [0.1, 0.1, 0.6, 0.2]],
        [[0.0, 0.0, 0.5, 0.5], [0.2, 0.0, 0.0, 0.8]],
        [[0.0, 0.3, 0.0, 0.7], [0.0, 0.0, 0.1, 0.9]],
    ]
)
REWARDS = torch.tensor([[1.0, -1.0], [-2.0, 1.0], [0.0, 2.0]])
LOGITS = torch.tensor([[0.3, -0.3], [0.5, 0.0], [-0.4, 0.2]])
EPISODES = 40_000


def exact_values(logits, gamma):
    policy = logits.softmax(1)
    flow = torch.einsum("sa,sat->st", policy, MOVES[..., :3])
    v = torch.linalg.solve(torch.eye(3) - gamma * flow, (policy * REWARDS).sum(1))
    return v, REWARDS + gamma * MOVES[..., :3] @ v


@pytest.fixture(scope="module")
def sampled():
    rng, rows, state, episodes = np.random.default_rng(0), [], 0, 0
    first_action, moves = LOGITS.softmax(1)[:, 0].tolist(), MOVES.cumsum(2).numpy()
    while episodes < EPISODES:
        action = int(rng.random() > first_action[state])
        following = int(moves[state, action, :3].searchsorted(rng.random()))
        rows.append((state, action, following))
        state, episodes = following % 3, episodes + (following == 3)
    return torch.tensor(rows).T


# Only the whole return estimates the discounted objective's gradient: the others leave out γᵗ.
@pytest.mark.parametrize(("weight", "gamma"), [*((w, 1.0) for w in WEIGHTS), ("return", 0.5)])
def test_sampled_gradient_agrees_with_the_exact_one(sampled, weight, gamma):
    state, action, following = sampled
    settings = {"weight": weight, "reduction": "sum", "rollout_steps": len(state)}
    agent = make_agent("actor_critic", Spec((3,), choices=(2,)), **settings)
    logits = LOGITS.clone().requires_grad_()
    v, q = exact_values(logits, gamma)
    set_linear(agent.actor.head, LOGITS.T)
    if agent.has_critic:
        set_linear(agent.critic.value, v[None])
    if hasattr(agent, "q"):
        set_linear(agent.q.actions, q.T)
    one_hot, end = torch.eye(4)[:, :3], following == 3
    reward = REWARDS[state, action]
    fill(agent.buffer, steps(one_hot[state], action, reward, one_hot[following], gamma * ~end, end))

    loss = agent.actor_loss(agent.buffer.first(len(state)))
    (estimate,) = torch.autograd.grad(-loss / EPISODES, agent.actor.head.weight)
    (exact,) = torch.autograd.grad(v[0], logits)
    assert exact.abs().min() > 0.07
    np.testing.assert_allclose(estimate.T, exact, atol=0.015)  # about three standard errors


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        ("return", [3, 3]),
        ("reward_to_go", [1 + 0.5 * 4, 4]),
        ("baseline", [3 - 2, 4 - 6]),
        ("q", [7, 5]),
        ("advantage", [7 - 2, 5 - 6]),
        ("td_error", [1 + 0.5 * 6 - 2, 4 - 6]),
    ],
)
def test_each_weight(weight, expected):
    agent = make_agent("actor_critic", weight=weight, entropy_bonus=0.1, reduction="mean")
    set_linear(agent.actor.head, [[math.log(3), 0], [0, 0]])
    if agent.has_critic:
        set_linear(agent.critic.value, [[2, 6]])
    if hasattr(agent, "q"):
        set_linear(agent.q.actions, [[7, 0], [0, 5]])
    fill(agent.buffer, steps([[1, 0], [0, 1]], [0, 1], [1, 4], [[0, 1], [1, 0]], [0.5, 0]))
    agent.learn(2, episode_ended=True)

    logged = agent.log.take_means()
    entropy = (-0.75 * math.log(0.75) - 0.25 * math.log(0.25) + math.log(2)) / 2
    objective = np.mean(expected * np.log([0.75, 0.5])) + 0.1 * entropy
    assert logged["actor_loss"] == approx(-objective)
    assert logged["weight_variance"] == approx(np.var(expected))


def random_steps(spec, count, seed=0):
    """With terminations, truncations, and a last episode that isn't over."""
    rng = np.random.default_rng(seed)
    ending = rng.choice(3, count, p=[0.8, 0.1, 0.1])
    ending[-spec.num_envs :] = 0
    action = rng.integers(2, size=count) if spec.discrete else rng.normal(size=(count, 1))
    obs, next_obs = rng.normal(size=(2, count, 2))
    return steps(obs, action, rng.normal(size=count), next_obs, 0.9 * (ending != 1), ending > 0)


@pytest.mark.parametrize("envs", [1, 3])
def test_advantages_equal_a_naive_loops(envs):
    spec, count = replace(DISCRETE, num_envs=envs), 37 * envs
    agent = make_agent("ppo", spec, [8], gae_lambda=0.8, rollout_steps=37)
    fill(agent.buffer, batch := random_steps(spec, count))
    assert (batch.end & (batch.discount > 0)).any() and (batch.discount == 0).any()
    agent.update(agent.buffer.first(count))

    value, next_value = agent.critic(batch.obs).detach(), agent.critic(batch.next_obs).detach()
    expected = torch.zeros(count + envs)
    for row in reversed(range(count)):
        future = 0.9 * next_value[row] if batch.discount[row] else 0
        expected[row] = batch.reward[row] + future - value[row]
        if not batch.end[row]:
            expected[row] += 0.9 * 0.8 * expected[row + envs]
    torch.testing.assert_close(agent.buffer.steps.advantage, expected[:count])
    torch.testing.assert_close(agent.buffer.steps.value_target, expected[:count] + value)


def test_ppo_losses():
    agent = make_agent("ppo", clip=0.2, entropy_bonus=0.1, rollout_steps=4)
    set_linear(agent.actor.head, torch.zeros(2, 2))
    set_linear(agent.critic.value, [[1, 1]])
    ratio = torch.tensor([1.5, 1.5, 0.5, 1.1])
    agent.buffer.steps.old_log_prob[:] = (0.5 / ratio).log()
    agent.buffer.steps.advantage[:] = torch.tensor([2, -2, -4, 1])
    agent.buffer.steps.value_target[:] = torch.tensor([1, 2, 3, -1])
    agent.buffer.steps.obs[:, 0] = 1
    agent.update_minibatch(agent.buffer.first(4))
    assert agent.log.take_means() == approx(
        {
            "actor_loss": -(1.2 * 2 + 1.5 * -2 + 0.8 * -4 + 1.1) / 4 - 0.1 * math.log(2),
            "critic_loss": (0 + 1 + 4 + 4) / 4,
            "entropy": math.log(2),
            "kl": (ratio - 1 - ratio.log()).mean().item(),
            "clipped_share": 0.75,
        },
        rel=1e-5,
    )


@pytest.mark.parametrize("may_pad", [True, False])
def test_each_epoch_deals_every_row_once_in_a_new_order(may_pad):
    agent, seen = make_agent("ppo", rollout_steps=65, batch_size=64, epochs=2), []
    agent.may_pad = may_pad
    agent.buffer.steps.reward[:] = torch.arange(65)
    agent.update_minibatch = lambda b: seen.append(
        (b.reward[b.real] if may_pad else b.reward).tolist()
    )
    agent.buffer.count.fill_(65)
    agent.learn_from(65, False)
    assert [len(rows) for rows in seen] == [33, 32, 33, 32]
    assert sorted(seen[0] + seen[1]) == sorted(seen[2] + seen[3]) == list(range(65))
    assert seen[0] != seen[2]


@pytest.mark.parametrize("spec", [DISCRETE, CONTINUOUS], ids=["discrete", "continuous"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *(("actor_critic", {"weight": weight, "entropy_bonus": 0.1}) for weight in WEIGHTS),
        ("ppo", {"epochs": 2}),
        ("ppo", {"epochs": 2, "batch_size": 8}),
        ("trpo", {"epochs": 2, "cg_steps": 3}),
    ],
)
def test_padding_never_changes_an_update(name, settings, spec):
    def updated(size):
        shared = {"rollout_steps": 64, "normalise_advantages": True, "adam_eps": 1.0}
        agent = make_agent(name, spec, [8], lr=0.1, critic_lr=0.1, **shared, **settings)
        stale = random_steps(spec, 64, seed=1)
        fill(agent.buffer, stale._replace(obs=50 * stale.obs, reward=1e3 * stale.reward))
        fill(agent.buffer, random_steps(spec, 21))
        agent.learn_from(size, padded=size > 21)
        return tensors(
            [agent.actor, getattr(agent, "critic", None), getattr(agent, "q", None)]
        ), agent.log.take_means()

    torch.testing.assert_close(updated(64), updated(21), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("weight", ["return", "reward_to_go", "baseline", "q", "advantage"])
def test_by_default_a_longer_episode_counts_for_more(weight):
    assert make_agent("actor_critic", weight=weight).settings.summed


def test_the_weights_variance_counts_differences_between_episodes():
    agent = make_agent("reinforce", weight="return")
    for reward in (2, 6):
        agent.log.take_means()
        fill(agent.buffer, steps([[1, 0]], [0], [reward], [[0, 1]], [0]))
        agent.learn(1, episode_ended=True)
    assert agent.log.take_means()["weight_variance"] == approx((6 - 4) ** 2)
