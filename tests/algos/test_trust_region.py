"""TRPO against an explicit Fisher matrix, and its promise about the KL divergence."""

import numpy as np
import pytest
import torch
from probes import CONTINUOUS, DISCRETE, algo, fill, make_agent, set_linear, steps, train
from torch import distributions

from rlexp.algos.trpo import TRPO
from rlexp.networks.vectors import flat_gradient, flat_weights

ROWS = 12
BOTH = pytest.mark.parametrize("spec", [DISCRETE, CONTINUOUS], ids=["discrete", "continuous"])


def prepared(spec, hidden=(3,), reward=1.0, **settings):
    agent = make_agent("trpo", spec, hidden, rollout_steps=ROWS, **settings)
    obs = torch.randn(ROWS, 2)
    with agent.acting():
        action, _ = agent.act(obs)
    fill(agent.buffer, steps(obs, action, reward * torch.randn(ROWS), obs, [0] * ROWS))
    return agent


def explicit_fisher(agent):
    """The mean over states of E[∇ log π ∇ log πᵀ]: a sum over actions, or Gaussian quadrature."""
    fisher = 0
    for obs in agent.buffer.steps.obs:
        policy = reference(agent, agent.actor(obs[None]).parameters)
        if agent.spec.discrete:
            actions, shares = torch.arange(2), policy.probs[0].detach()
        else:
            nodes, shares = np.polynomial.hermite_e.hermegauss(5)
            actions = (policy.mean + policy.stddev * torch.tensor(nodes).float()).detach()[0]
            shares = shares / shares.sum()
        for action, share in zip(actions, shares, strict=True):
            score = flat_gradient(policy.log_prob(action).sum(), agent.actor, create_graph=True)
            fisher = fisher + float(share) * score.outer(score).detach() / ROWS
    return fisher


def reference(agent, parameters):
    if agent.spec.discrete:
        return distributions.Categorical(logits=parameters)
    return distributions.Normal(*parameters.chunk(2, 1))


@BOTH
def test_fisher_products_equal_an_explicit_matrix(spec):
    agent = prepared(spec, damping=0.1)
    agent.update(agent.buffer.steps)
    identity = torch.eye(len(flat_weights(agent.actor)))
    products = torch.stack(
        [agent.fisher_product(agent.buffer.steps, column) for column in identity]
    )
    torch.testing.assert_close(products, explicit_fisher(agent) + 0.1 * identity)


@BOTH
def test_a_full_step_is_the_natural_gradient_scaled_to_the_bound(spec):
    agent = prepared(spec, damping=0.1, cg_steps=20, max_kl=1e-3)
    before = flat_weights(agent.actor)
    fisher = explicit_fisher(agent) + 0.1 * torch.eye(len(before))
    batch = agent.buffer.steps
    advantage = batch.reward - agent.critic(batch.obs).detach()
    log_prob = reference(agent, agent.actor(batch.obs).parameters).log_prob(batch.action)
    gradient = flat_gradient((advantage * log_prob.flatten()).mean(), agent.actor)
    direction = torch.linalg.solve(fisher, gradient)
    agent.learn_from(ROWS, False)
    expected = (2e-3 / (direction @ fisher @ direction)).sqrt() * direction
    torch.testing.assert_close(flat_weights(agent.actor) - before, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_every_accepted_step_keeps_the_bound(env_id, tmp_path, monkeypatch):
    update, outcomes = TRPO.learn_from, []

    def measured(agent, *size):
        obs = agent.buffer.steps.obs[: int(agent.buffer.count)]
        old = reference(agent, agent.actor(obs).parameters.double())
        update(agent, *size)
        kl = distributions.kl_divergence(
            old, reference(agent, agent.actor(obs).parameters.double())
        )
        outcomes.append(agent.log.take_means() | {"true_kl": kl.mean().item()})

    monkeypatch.setattr(TRPO, "learn_from", measured)
    settings = algo("trpo", max_kl=0.05, damping=1e-3, epochs=1)  # so that full steps overshoot
    env = {"id": env_id, "max_episode_steps": 30}
    train(tmp_path, settings, env, 900, capture=True, network={"hidden": [16]})

    accepted = [outcome for outcome in outcomes if not outcome["failed_share"]]
    assert len(accepted) >= 25 and any(outcome["backtracks"] for outcome in accepted)
    for outcome in accepted:
        assert 0 < outcome["true_kl"] <= 0.05 + 1e-6 and outcome["surrogate_gain"] > 0
        assert outcome["kl"] == pytest.approx(outcome["true_kl"], abs=1e-5)


@pytest.mark.parametrize("damping", [0, 0.1])
@pytest.mark.parametrize("trouble", ["zero advantages", "saturated policy"])
def test_a_failed_step_leaves_the_weights_alone_and_is_counted(trouble, damping):
    agent = prepared(DISCRETE, (), reward=float(trouble != "zero advantages"), damping=damping)
    set_linear(agent.critic.value, [[0, 0]])
    if trouble == "saturated policy":
        set_linear(agent.actor.head, torch.zeros(2, 2), [200, -200])
        agent.buffer.steps.action.zero_()
    before = flat_weights(agent.actor)
    agent.learn_from(ROWS, False)
    logged = agent.log.take_means()
    assert torch.equal(flat_weights(agent.actor), before)
    assert logged["failed_share"] == 1 and np.isfinite(list(logged.values())).all()


def test_a_step_that_breaks_the_bound_is_undone_or_halved():
    def updated(max_backtracks):
        agent = prepared(DISCRETE, (), max_kl=0.5, damping=0, max_backtracks=max_backtracks)
        # The policy all but rules out what pays, so the quadratic model allows a huge step.
        set_linear(agent.actor.head, torch.zeros(2, 2), [6, 0])
        agent.buffer.steps.action.fill_(1), agent.buffer.steps.reward.fill_(9)
        agent.buffer.steps.obs.zero_()
        before = flat_weights(agent.actor)
        agent.learn_from(ROWS, False)
        logged = agent.log.take_means()
        return (
            torch.equal(flat_weights(agent.actor), before),
            logged["failed_share"],
            logged["backtracks"],
        )

    # The full step moves the logit by 20.1, to a KL of 14; 10.1 gives 4.0, and 5.0 gives 0.31.
    assert updated(max_backtracks=1) == (True, 1, 1)
    assert updated(max_backtracks=15) == (False, 0, 2)


def test_conjugate_gradients_survive_converging():
    agent = prepared(DISCRETE, (), cg_steps=100)
    agent.learn_from(ROWS, False)
    assert agent.log.take_means()["failed_share"] == 0
