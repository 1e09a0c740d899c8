"""Returns and bias on envs whose values are known exactly."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import probes
import pytest
import torch
from probes import FarAway, OneState, algo, make_trainer, registered, set_linear
from pytest import approx

import rlexp
from rlexp.training.evaluator import LONGEST_TAIL, Evaluator


def evaluator_for(folder, settings, env, max_steps=1_000, capture=False, past_limit=True):
    trainer = make_trainer(folder, settings, {"id": OneState.id} | env, 1, capture)
    return Evaluator(trainer.agent, trainer.envs, max_steps, trainer.stop, past_limit)


def dqn_that_expects_12(folder, gamma, **env):
    evaluator = evaluator_for(folder, algo("dqn", gamma=gamma), env, capture=gamma > 0.9)
    set_linear(evaluator.agent.online[0].actions, [[12], [3]])
    return evaluator.evaluate(seed=0, episodes=2, bias_episodes=1)


@pytest.mark.parametrize(
    ("gamma", "env", "value"),
    [
        (0.9, {}, 10),  # through the time limit
        (0.999, {}, 1_000),
        (0, {}, 1),
        (1, {}, LONGEST_TAIL + 3),  # capped: the five states have 5, 4, ... 1 steps and the tail
        (0.5, {"timeout_is_terminal": True}, np.mean([1.9375, 1.875, 1.75, 1.5, 1])),
        (1, {"kwargs": {"terminates_at": 7}}, np.mean([7, 6, 5, 4, 3])),
        (0.9, {"reward_shift": 8, "reward_scale": 0.125}, 9 * 10),
    ],
)
def test_bias_is_the_estimate_less_the_true_value(gamma, env, value, tmp_path):
    row = dqn_that_expects_12(tmp_path, gamma, max_episode_steps=5, **env).row()
    estimate = 12 / env.get("reward_scale", 1)
    assert (row["return_mean"], row["value_estimate"], row["capped"]) == (5, estimate, 0)
    assert row["value_realised"] == approx(value, rel=1e-3)
    assert row["bias"] == estimate - row["value_realised"]


def test_states_too_near_an_envs_own_truncation_are_left_out(tmp_path):
    result = dqn_that_expects_12(tmp_path, 0.5, kwargs={"truncates_at": 30})
    assert result.realised == approx([2] * 21, rel=1e-3)  # 0.5¹⁰ is the first negligible weight


@registered
class SometimesEnds(OneState):
    def reset(self, **kwargs):
        start = super().reset(**kwargs)
        self.terminates_at = self.np_random.choice([2, 99])
        return start


def test_bias_isnt_measured_on_just_the_episodes_that_ended_in_time(tmp_path):
    env = {"id": SometimesEnds.id, "max_episode_steps": 5}
    result = evaluator_for(tmp_path, algo("dqn"), env, past_limit=False).evaluate(0, 8, 8)
    assert set(result.returns) == {2, 5}
    assert result.realised == [] and "eval.past_limit=true" in result.bias_missing


def test_an_endless_episode_is_capped_and_reported(tmp_path):
    result = dqn_that_expects_12(tmp_path, 0.5)
    assert (result.returns, result.capped) == ([1_000, 1_000], 2)


@registered
class PaysForZero(OneState):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(action == 0), *rest


def test_ppos_critic_is_held_to_the_stochastic_policy_and_its_return_to_the_greedy(tmp_path):
    env = {"id": PaysForZero.id, "max_episode_steps": 500}
    evaluator = evaluator_for(tmp_path, algo("ppo", gamma=0.5), env, capture=True)
    set_linear(evaluator.agent.actor.head, [[math.log(3)], [0]])
    set_linear(evaluator.agent.critic.value, [[1.5]])
    row = evaluator.evaluate(seed=0, episodes=5, bias_episodes=5).row()
    assert (row["return_mean"], row["value_estimate"]) == (500, 1.5)
    assert row["value_realised"] == approx(0.75 / (1 - 0.5), abs=0.06)  # the greedy one's is 2


def test_a_critic_of_scaled_rewards_is_shown_in_the_envs_units(tmp_path):
    settings = algo("ppo", gamma=0.5, normalise_rewards=True)
    evaluator = evaluator_for(tmp_path, settings, {"max_episode_steps": 5})
    evaluator.agent.reward_scaler.returns.update(torch.tensor([-4.0, 4.0] * 500))
    set_linear(evaluator.agent.critic.value, [[0.75]])
    result = evaluator.evaluate(0, 1, 1)
    assert (result.estimates, result.realised) == (approx([3] * 5), approx([2] * 5, rel=1e-3))


@pytest.mark.parametrize("continuous", [False, True])
def test_sacs_value_includes_its_entropy(continuous, tmp_path):
    env = {"kwargs": {"continuous": continuous}, "max_episode_steps": 1_000}
    evaluator = evaluator_for(tmp_path, algo("sac", gamma=0.5, alpha=0.5), env, capture=True)
    agent, entropy = evaluator.agent, math.log(2)
    set_linear(agent.actor.head, [[0], [0]])
    if continuous:  # tanh of a normal whose deviation is softplus(0)
        noise, shares = np.polynomial.hermite_e.hermegauss(30)
        log_slope = np.average(np.log(1 - np.tanh(math.log(2) * noise) ** 2), weights=shares)
        entropy = math.log(math.log(2) * math.sqrt(2 * math.pi * math.e)) + log_slope
    value = (1 + 0.5 * entropy) / (1 - 0.5)
    for critic, excess in zip(agent.critics, (5, 0), strict=True):
        layer = critic.value if continuous else critic.actions
        set_linear(layer, 0.0, 1 + 0.5 * value + excess)  # the smaller is the true soft Q
    row = evaluator.evaluate(seed=0, episodes=1, bias_episodes=1).row()
    assert row["return_mean"] == 1_000
    assert [row["value_estimate"], row["value_realised"]] == approx([value] * 2, abs=0.03)


@registered
class ShortOrLong(OneState):
    def reset(self, **kwargs):
        start = super().reset(**kwargs)
        self.terminates_at = self.np_random.choice([1, 100])
        return start


def test_evaluation_does_not_lean_toward_short_episodes(tmp_path):
    env, evaluation = {"id": ShortOrLong.id, "num_envs": 4}, {"every": 4, "episodes": 100}
    trainer = probes.train(tmp_path, algo("dqn"), env, 4, capture=True, eval=evaluation)
    assert trainer.final["return_mean"] == approx(50.5, abs=15)  # three standard errors


EVALUATE = """
import json, sys, rlexp
policy = rlexp.load(sys.argv[1], imports=["probes"]).policy
score, statistics = policy.evaluate(2)["return_mean"], policy.agent.normalise
print(json.dumps([score, statistics.count.item(), statistics.mean.item()]))
"""


def test_observation_statistics_are_restored_and_frozen_in_a_new_process(tmp_path):
    run = rlexp.train(
        f"algo=dqn env=gym env.id=probes:{FarAway.id} env.max_episode_steps=20 steps=600 "
        "algo.normalise_observations=true algo.gamma=0.5 algo.lr=0.01 algo.learning_starts=100 "
        "algo.train_every=1 algo.epsilon=0.5 network.hidden=[8] eval.episodes=0 "
        f"device.capture=false hydra.run.dir={tmp_path / 'run'}"
    )
    env = os.environ | {"PYTHONPATH": str(Path(probes.__file__).parent)}
    output = subprocess.check_output([sys.executable, "-c", EVALUATE, run.path], env=env)
    assert json.loads(output) == [20, 600, approx(1_000, abs=0.3)]
