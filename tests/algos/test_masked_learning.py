"""Action masks reach every choice and every target, also those of a variant that ignores them."""

import math
from dataclasses import replace

import gymnasium as gym
import pytest
import torch
from probes import DISCRETE, Slots, algo, make_agent, set_linear, steps, table, train, train_guarded
from pytest import approx
from torch import nn

import rlexp
from rlexp.algos import DQN, Agent, captured, like
from rlexp.errors import RunFailed, UserError

Q_LEARNERS = ("dqn", "double_dqn", "dueling_dqn", "clipped_double_dqn", "c51", "qr_dqn", "rainbow")
DISCRETE_ALGOS = (*Q_LEARNERS, "sac", "reinforce", "actor_critic", "trpo", "ppo", "pqn")
MASKED = replace(DISCRETE, choices=(3,), masked=True)
S0, S1 = [1, 0], [0, 1]
# From S0 to S1, where the last action is forbidden.
BATCH = steps([S0], [0], [1], [S1], discount=[0.5]).replace(
    mask=torch.tensor([[True, False, True]]), next_mask=torch.tensor([[True, True, False]])
)
QUICK = {"learning_starts": 20, "random_steps": 10, "batch_size": 8, "epsilon": 0.5, "atoms": 5}
QUICK |= {"buffer_size": 64, "epochs": 2, "normalise_observations": True, "entropy_bonus": 0.1}
EVALUATED = {"eval": {"every": 30, "episodes": 2}}


def slots(sides=1):
    return {"id": Slots.id, "masks": True, "kwargs": {"sides": sides}}


def tabular(name, **settings):
    """Rows are actions and columns are states. Both networks like S1's forbidden action best."""
    agent = make_agent(name, MASKED, **settings)
    for online, target in zip(agent.online, agent.target.network, strict=True):
        set_linear(online.actions, [[0, 5], [0, 3], [0, 9]])
        set_linear(target.actions, [[0, 2], [0, 4], [0, 100]])
    return agent


@pytest.mark.parametrize(
    ("name", "next_value"), [("dqn", 4), ("double_dqn", 2), ("clipped_double_dqn", 2)]
)
def test_the_mask_reaches_the_bootstrap(name, next_value):
    assert tabular(name).td_target(BATCH).tolist() == [1 + 0.5 * next_value]


@pytest.mark.parametrize(
    ("name", "settings", "atoms", "y"),
    [
        ("qr_dqn", {}, [[-3, -1], [-8, -6], [50, 70]], [-0.5, 0.5]),
        # The allowed actions are sure of -2, which moves to 0. Even odds would be worth more.
        ("c51", {"v_min": -2, "v_max": 2}, [[50, 0], [50, 0], [0, 50]], [0.5, 0.5]),
    ],
)
def test_the_mask_reaches_a_distributions_bootstrap(name, settings, atoms, y):
    agent = make_agent(name, MASKED, atoms=2, **settings)
    set_linear(agent.target.network[0].actions, 0, torch.tensor(atoms).flatten())
    assert agent.td_target(BATCH)[0].tolist() == approx(y)


def test_an_n_step_target_takes_the_mask_of_its_last_state():
    agent = tabular("dqn", n_step=2)
    agent.remember(BATCH.replace(next_mask=torch.tensor([[True, True, True]])))
    agent.remember(BATCH)
    assert agent.td_target(agent.batch(torch.tensor([0]))).tolist() == [1.5 + 0.25 * 4]


def test_sac_values_and_wants_entropy_only_among_allowed_actions():
    agent = make_agent("sac", MASKED, alpha=2, target_entropy_share=0.5)
    set_linear(agent.actor.head, 0, [0, 0, 9])
    for critic in agent.target.network:
        set_linear(critic.actions, 0, [2, 4, 100])
    value, entropy = agent.soft_value(agent.target.network, BATCH.next_obs)
    assert (value.item(), entropy.item()) == approx((3 + 2 * math.log(2), math.log(2)))
    assert agent.wanted_entropy(BATCH.obs).item() == approx(0.5 * math.log(2))


def test_a_forbidden_action_has_no_probability_and_no_gradient():
    agent = make_agent("ppo", MASKED)
    set_linear(agent.actor.head, 0, [0, 9, math.log(3)])
    policy = agent.actor(BATCH.obs)
    assert policy.log_p.exp()[0].tolist() == approx([0.25, 0, 0.75])
    (gradient,) = torch.autograd.grad(policy.entropy().sum(), agent.actor.head.bias)
    assert gradient[1] == 0 and gradient[0] > 0


def test_exploration_is_uniform_over_the_allowed_actions():
    agent = make_agent("dqn", replace(MASKED, num_envs=4_000), buffer_size=1)
    q = agent.q(BATCH.rows(torch.zeros(4_000, dtype=torch.int64)).obs)
    shares = agent.epsilon_greedy(q, 1.0).bincount() / 4_000
    assert shares[1] == 0 and shares[0].item() == approx(0.5, abs=0.03)


@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize("name", DISCRETE_ALGOS)
def test_no_algorithm_takes_a_forbidden_action(name, sides, tmp_path):
    trainer = train(tmp_path, algo(name, QUICK), slots(sides), 60, **EVALUATED)
    assert trainer.final["return_mean"] == 5 and trainer.agent.finished_updates > 0


@pytest.mark.parametrize("name", ["rainbow", "sac", "trpo"])
def test_masks_are_native_and_resume_exactly(name, tmp_path):
    settings = algo(name, QUICK | {"rollout_steps": 16})
    whole = train_guarded(tmp_path / "whole", settings, slots(), 48)
    for budget in (33, 48):
        cut = train(tmp_path / "cut", settings, slots(), budget, capture=True)
    assert table(cut, "train").tobytes() == table(whole, "train").tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", DISCRETE_ALGOS)
def test_taxi_never_gets_a_forbidden_action(name, tmp_path, monkeypatch):
    kind, taken = type(gym.make("Taxi-v4").unwrapped), []
    step = kind.step

    def watched(env, action):
        taken.append(env.action_mask(env.s)[action])
        return step(env, action)

    monkeypatch.setattr(kind, "step", watched)
    where = {"env.twin": False, "hydra.run.dir": tmp_path / "run"}
    run = rlexp.train(
        {"algo": name, "env.id": "Taxi-v4", "steps": 3_000, "eval.every": 1_500} | where
    )
    assert run.info["updated"] and len(taken) > 3_000 and all(taken)


class OwnNetwork(DQN):
    def q_network(self):
        return nn.Linear(2, self.spec.n_actions)


class SoftTarget(DQN):
    def next_value(self, next_obs):
        q = self.target(next_obs)
        return (q.softmax(1) * q).sum(1)


class Shifted(DQN):
    def next_value(self, next_obs):
        return super().next_value(like(next_obs, next_obs + 0.1))


class OwnCapturedTarget(DQN):
    @captured
    def best(self, obs):
        return self.online(obs).argmax(1)


class LosesTheMask(DQN):
    def next_value(self, next_obs):
        return super().next_value(next_obs + 0.1)


class GoesAroundTheMask(DQN):
    def next_value(self, next_obs):
        network = self.target.network[0]
        return network.actions(network.features(next_obs)).amax(1)


class MeanTarget(DQN):
    def next_value(self, next_obs):
        return self.target(next_obs).mean(1)


class OwnDice(DQN):
    def act(self, obs):
        return self.random.integers(self.spec.n_actions, len(obs)), None


class NewFamily(Agent):
    act = greedy = remember = learn = None


def variant(kind, **settings):
    return algo("dqn", QUICK, agent=f"{__name__}:{kind.__name__}", **settings)


@pytest.mark.parametrize("kind", [OwnNetwork, SoftTarget, Shifted])
def test_a_variant_gets_masks_without_knowing_of_them(kind, tmp_path):
    trainer = train(tmp_path, variant(kind), slots(), 40, kind is OwnNetwork, **EVALUATED)
    assert trainer.agent.executor.reasons() == {}
    batch = trainer.agent.batch()
    assert (trainer.agent.target(batch.next_obs) > -1e9).equal(batch.next_mask)
    assert trainer.agent.td_target(batch).abs().max() < 9


def test_a_captured_method_sees_the_mask_of_each_call():
    agent = tabular("dqn", agent=f"{__name__}:OwnCapturedTarget", native=True)
    masks = torch.tensor([[True, True, False], [False, True, False], [True, True, True]])
    batches = [BATCH.replace(next_mask=mask[None].clone()) for mask in masks]
    assert [agent.best(batch.next_obs).item() for batch in batches] == [0, 1, 2]
    assert agent.executor.reasons() == {}


@pytest.mark.parametrize(
    ("kind", "error", "message"),
    [
        (LosesTheMask, UserError, "lost their mask"),
        (GoesAroundTheMask, UserError, "ignores which actions the next state allows"),
        (MeanTarget, RunFailed, "over self.allowed"),
        (OwnDice, RunFailed, "mask forbids"),
    ],
)
def test_a_variant_that_would_ignore_a_mask_is_stopped(kind, error, message, tmp_path):
    with pytest.raises(error, match=message):
        train(tmp_path, variant(kind, loss="huber"), slots(), 60)


def test_a_new_family_must_deal_with_masks(tmp_path):
    with pytest.raises(UserError, match="NewFamily doesn't use it"):
        train(tmp_path, {"agent": f"{__name__}:NewFamily"}, slots(), 1)
