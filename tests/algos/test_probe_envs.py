"""Every algorithm, through the real training loop, on envs whose answers are known."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import OneState, action_space, algo, registered, table, train

from rlexp.algos.dqn import DQN
from rlexp.core.randomness import Random

CONSTANT, BEFORE_REWARD, AT_REWARD, GOOD, BAD, WANTS_HIGH, WANTS_LOW, ENDLESS = range(8)


@registered
class Probes(gym.Env):
    """Five probes side by side, so that one run answers all: the first state picks the probe."""

    observation_space = spaces.Discrete(8)

    def __init__(self, continuous):
        self.action_space, self.continuous = action_space(continuous), continuous

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        starts = [CONSTANT, BEFORE_REWARD, GOOD, BAD, WANTS_HIGH, WANTS_LOW, ENDLESS]
        self.state = starts[self.np_random.integers(len(starts))]
        return self.state, {}

    def step(self, action):
        state, push = self.state, float(action[0]) if self.continuous else 2.0 * action - 1
        rewards = {BEFORE_REWARD: 0.0, BAD: -1.0, WANTS_HIGH: push, WANTS_LOW: -push}
        # Ending in a valuable state exposes bootstrapping through a termination.
        self.state = AT_REWARD if state == BEFORE_REWARD else ENDLESS
        return self.state, rewards.get(state, 1.0), state not in (BEFORE_REWARD, ENDLESS), False, {}


STEPS = 3_000
SETTINGS = {
    "gamma": 0.5,
    "lr": 0.02,
    "critic_lr": 0.02,
    "lr_decay_steps": STEPS,
    "learning_starts": 200,
    "random_steps": 200,
    "batch_size": 32,
    "buffer_size": 1_000,
    "target_every": 20,
    "atoms": 13,
    "v_min": -3,
    "v_max": 3,
    "alpha": 1e-3,  # next to no entropy bonus
    "alpha_lr": 0,
    "rollout_steps": 32,
    "epochs": 4,
}
Q_LEARNERS = ["dqn", "double_dqn", "dueling_dqn", "clipped_double_dqn", "c51", "qr_dqn", "rainbow"]
EITHER = ["reinforce", "actor_critic", "trpo", "ppo", "sac"]
CASES = [(name, False) for name in [*Q_LEARNERS, "pqn", *EITHER]]
CASES += [(name, True) for name in [*EITHER, "ddpg", "td3"]]
OWN = {
    "sac": {"tau": 0.05, "lr": 0.003},
    "td3": {"tau": 0.05, "lr": 0.003},
    "ddpg": {"tau": 0.05, "lr": 0.003},
    "reinforce": {"lr": 0.003, "rollout_steps": None},
    "actor_critic": {"lr": 0.003, "rollout_steps": None},
}


def case_id(case):
    return f"{case[0]}-{'continuous' if case[1] else 'discrete'}"


def values(agent, obs):
    with agent.acting():
        return agent.assess(obs, Random(0)).value.numpy()


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_probes(case, tmp_path):
    name, continuous = case
    env = {"id": Probes.id, "kwargs": {"continuous": continuous}, "max_episode_steps": 2}
    settings = algo(name, SETTINGS, **OWN.get(name, {}))
    network = {"hidden": [32], "activation": "tanh"}
    agent = train(tmp_path, settings, env, STEPS, capture=True, network=network).agent
    assert agent.executor.reasons() == {}

    with agent.acting():
        action = agent.greedy(torch.eye(8)).flatten().numpy()
    push = action if continuous else 2 * action - 1
    assert push[WANTS_HIGH] > 0.7 and push[WANTS_LOW] < -0.7, "action"
    if agent.has_critic:
        value = values(agent, torch.eye(8))
        assert value[CONSTANT] == pytest.approx(1, abs=0.1), "constant reward"
        assert value[[BEFORE_REWARD, AT_REWARD]] == pytest.approx([0.5, 1], abs=0.1), "discounting"
        assert value[[GOOD, BAD]] == pytest.approx([1, -1], abs=0.1), "observation"
        assert value[ENDLESS] == pytest.approx(2, abs=0.1), "truncation"  # 4/3 if it were terminal


CRITICS = [(name, False) for name in ("dqn", "c51", "qr_dqn", "actor_critic", "trpo", "ppo", "sac")]
CRITICS += [("td3", True), ("sac", True)]


def one_state_value(folder, name, continuous=False, settings=(), **env):
    shared = {"gamma": 0.9, "lr": 0.3, "critic_lr": 0.3, "lr_decay_steps": 400, "tau": 1}
    shared |= {"learning_starts": 20, "target_every": 1, "v_min": 0, "v_max": 20, "atoms": 21}
    shared |= {"alpha": 1e-6, "alpha_lr": 0, "epochs": 2, "policy_delay": 1, "epsilon": 0.5}
    env |= {"id": OneState.id, "kwargs": {"continuous": continuous}, "max_episode_steps": 5}
    agent = train(folder, algo(name, shared, **dict(settings)), env, 400).agent
    return values(agent, torch.ones(1, 1)).item()


@pytest.mark.parametrize("case", CRITICS, ids=case_id)
def test_every_critic_looks_past_the_time_limit(case, tmp_path):
    assert one_state_value(tmp_path, *case) == pytest.approx(10, abs=0.5)


def test_n_step_returns_look_past_the_time_limit(tmp_path):
    assert one_state_value(tmp_path, "dqn", settings={"n_step": 3}) == pytest.approx(10, abs=0.5)


def test_a_time_limit_can_be_made_terminal_as_in_the_book(tmp_path):
    value = one_state_value(tmp_path, "dqn", timeout_is_terminal=True)
    assert value == pytest.approx(1 / (1 - 0.9 * 4 / 5), abs=0.3)  # one step in five is the last


def test_rollout_of_65_with_minibatches_of_64(tmp_path):
    settings = algo("ppo", rollout_steps=65, batch_size=64, epochs=2, normalise_advantages=True)
    trainer = train(tmp_path, settings, {"id": "CartPole-v1"}, 130)
    assert np.isfinite(table(trainer, "train").tolist()).all()
    assert trainer.agent.actor_optimiser.steps == 2 * 2 * 2


def test_target_is_copied_every_501_steps_whatever_the_other_periods(tmp_path, monkeypatch):
    copies, updates = [], []
    monkeypatch.setattr(
        "rlexp.networks.target.Target.follow", lambda *_: copies.append(updates[-1])
    )
    monkeypatch.setattr(DQN, "update", lambda agent: updates.append(int(agent.step)))
    settings = algo("dqn", target_every=501, train_every=10, learning_starts=0)
    train(tmp_path, settings, {"id": OneState.id, "num_envs": 4}, 1_600)
    assert updates == [4 * -(-step // 4) for step in range(10, 1_601, 10)]
    assert copies == [500, 1_000, 1_500]  # each comes after the update at this step
