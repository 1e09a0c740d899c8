"""The losses of DDPG, TD3 and SAC against values worked out by hand, on linear networks."""

import math
from dataclasses import replace

import pytest
import torch
from probes import CONTINUOUS, DISCRETE, make_agent, set_linear, steps
from pytest import approx
from torch.nn.utils import parameters_to_vector

S0, S1 = [1, 0], [0, 1]


def remembering(agent, action):
    """The buffer holds one step: from S0 to S1, with a reward of 1 and a discount of 0.5."""
    agent.remember(steps([S0], [action], [1], [S1], [0.5]))
    return agent


def fix_noise(agent, value):
    agent.random.normal = lambda *shape: torch.full(shape, value)


def freeze(optimiser):
    optimiser.lr = lambda: 0.0


def linear_td3(name, **settings):
    """A critic's weights are those of S0, S1 and the action."""
    agent = remembering(make_agent(name, CONTINUOUS, **settings), [0.5])
    set_linear(agent.actor.head, [[math.atanh(0.25), 0]])
    set_linear(agent.target_actor.network.head, [[0, math.atanh(0.6)]])
    for critic, weights in zip(agent.critics, ([1, 0, 2], [-1, 0, 2]), strict=False):
        set_linear(critic.value, [weights])  # Q(S0, 0.5) is 2 and 0
    for critic, weights in zip(
        agent.target_critics.network, ([0, 4, 10], [0, 0, 10]), strict=False
    ):
        set_linear(critic.value, [weights])
    return agent


@pytest.mark.parametrize(
    ("noise", "next_action"), [(1.0, 0.6 + 0.2), (-9.0, 0.6 - 0.5), (9.0, 1.0)]
)
def test_td3_critic_loss_clips_the_noise_and_the_action(noise, next_action):
    agent = linear_td3("td3", target_noise=0.2, target_noise_clip=0.5)
    fix_noise(agent, noise)
    y = 1 + 0.5 * 10 * next_action
    assert agent.critic_loss(agent.batch()).item() == approx((2 - y) ** 2 + (0 - y) ** 2)


def test_ddpg_losses():
    agent = linear_td3("ddpg")
    freeze(agent.critic_optimiser)
    agent.update()
    y = 1 + 0.5 * (4 + 10 * 0.6)
    expected = {"critic_loss": (2 - y) ** 2, "actor_loss": -(1 + 2 * 0.25)}
    assert agent.log.take_means() == approx(expected)
    assert agent.greedy(torch.eye(2))[0] > 0.25  # up the critic's slope


def test_td3_delays_the_actor_and_the_targets():
    agent = linear_td3("td3", policy_delay=3)
    watched = [agent.actor_optimiser, agent.target_actor, agent.target_critics]
    moved = []
    for _ in range(6):
        before = [parameters_to_vector(part.network.parameters()) for part in watched]
        agent.run_updates(1)
        pairs = zip(watched, before, strict=True)
        moved.append(
            sum(
                not torch.equal(parameters_to_vector(part.network.parameters()), old)
                for part, old in pairs
            )
        )
    assert moved == [0, 0, 3, 0, 0, 3]
    assert agent.critic_optimiser.steps == 6


def test_td3_explores_uniformly_and_then_around_its_actor():
    spec = replace(CONTINUOUS, num_envs=10_000)
    agent = make_agent("td3", spec, noise=0.1, random_steps=10)
    set_linear(agent.actor.head, [[math.atanh(0.25), 0]])
    obs = torch.eye(2)[[0] * spec.num_envs]
    with agent.acting():
        assert torch.std_mean(agent.act_in_training(obs)[0]) == approx((3**-0.5, 0), abs=0.02)
        agent.step.fill_(10)
        assert torch.std_mean(agent.act_in_training(obs)[0]) == approx((0.1, 0.25), abs=0.004)


def test_continuous_sac_losses():
    agent = remembering(make_agent("sac", CONTINUOUS, alpha=0.5, alpha_lr=0), [0.5])
    set_linear(agent.actor.head, [[-0.5, 1.5], [0, 0]], [0, math.log(math.exp(0.5) - 1)])
    for critic, weights in zip(agent.critics, ([1, 0, 2], [-1, 0, 2]), strict=True):
        set_linear(critic.value, [weights])
    for critic, weights in zip(agent.target.network, ([0, 4, 3], [0, 7, 3]), strict=True):
        set_linear(critic.value, [weights])
    fix_noise(agent, 1.0)  # with a deviation of 0.5, the samples are 0 in S0 and 2 in S1
    freeze(agent.critic_optimiser)
    agent.update()

    gaussian = -0.5 - math.log(0.5 * math.sqrt(2 * math.pi))
    next_log_prob = gaussian - math.log(1 - math.tanh(2) ** 2)
    y = 1 + 0.5 * (4 + 3 * math.tanh(2) - 0.5 * next_log_prob)
    expected = {"critic_loss": (2 - y) ** 2 + y**2, "actor_loss": 0.5 * gaussian - -1}
    expected |= {"entropy": -gaussian, "alpha": 0.5}
    assert agent.log.take_means() == approx(expected, rel=1e-4)


def test_discrete_sac_losses():
    agent = remembering(make_agent("sac", DISCRETE, alpha=0.5, alpha_lr=0), 1)
    set_linear(agent.actor.head, [[0, math.log(3)], [0, 0]])  # π is (1/2, 1/2) and (3/4, 1/4)
    for critic, q in zip(agent.critics, ([[1, 0], [2, 0]], [[3, 0], [0, 0]]), strict=True):
        set_linear(critic.actions, q)
    for critic, q in zip(agent.target.network, ([[0, 4], [0, 9]], [[0, 6], [0, 8]]), strict=True):
        set_linear(critic.actions, q)
    freeze(agent.critic_optimiser)
    agent.update()

    next_entropy = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    y = 1 + 0.5 * (0.75 * 4 + 0.25 * 8 + 0.5 * next_entropy)
    expected = {"critic_loss": (2 - y) ** 2 + y**2, "actor_loss": -(0.5 + 0.5 * math.log(2))}
    assert agent.log.take_means() == approx(expected | {"entropy": math.log(2), "alpha": 0.5})


@pytest.mark.parametrize(("share", "direction"), [(0.3, -1), (0.99, 1)])
def test_sac_temperature_moves_the_entropy_towards_its_target(share, direction):
    agent = make_agent("sac", alpha=0.5, alpha_lr=0.1, target_entropy_share=share)
    set_linear(agent.actor.head, [[math.log(3), 0], [0, 0]])  # 81% of the uniform's entropy
    remembering(agent, 0).update()
    assert agent.alpha().item() == approx(0.5 * math.exp(0.1 * direction), rel=1e-4)


def test_sac_target_entropy_counts_the_action_dimensions():
    assert make_agent("sac", replace(CONTINUOUS, action_size=3)).target_entropy == -3
