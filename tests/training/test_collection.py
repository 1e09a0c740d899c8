"""What the loop stores and records."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import OneState, algo, registered, table, train

from rlexp.algos.base.off_policy import OffPolicy
from rlexp.errors import RunFailed

NO_LEARNING = algo("dqn", gamma=0.5, learning_starts=10**6, buffer_size=100)


@registered
class Counter(gym.Env):
    """Counts in one array that it changes and returns. Episodes last 3 steps, or 5 in every
    second env."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)
    made = 0

    def __init__(self):
        self.length, self.array = (3, 5)[Counter.made % 2], np.zeros(1, np.float32)
        Counter.made += 1

    def reset(self, *, seed=None, options=None):
        self.array[:] = 0
        return self.array, {}

    def step(self, action):
        self.array += 1
        over = self.array[0] == self.length
        return self.array, 1, over and self.length == 3, over and self.length == 5, {}


@pytest.mark.parametrize("stack", [1, 3])
@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_no_stored_step_spans_two_episodes_or_changes_later(name, stack, tmp_path):
    Counter.made = 0
    settings = NO_LEARNING if name == "dqn" else algo("ppo", gamma=0.5, rollout_steps=20)
    env = {"id": Counter.id, "num_envs": 2, "frame_stack": stack}
    trainer = train(tmp_path, settings, env, 30, capture=True)
    buffer = trainer.agent.buffer
    stored = buffer[torch.arange(30)] if name == "dqn" else buffer.first(30)
    for row in range(30):
        length, last_discount = [(3, 0), (5, 0.5)][row % 2]
        time = row // 2 % length
        frames = [max(time - age, 0) for age in range(stack - 1, -2, -1)]
        assert [stored.obs[row].tolist(), stored.next_obs[row].tolist()] == [
            frames[:-1],
            frames[1:],
        ]
        assert stored.end[row] == (time + 1 == length)
        assert stored.discount[row] == (last_discount if stored.end[row] else 0.5)
    assert sorted(table(trainer, "episodes")["length"]) == [3] * 5 + [5] * 3


@registered
class ThreeLives(OneState):
    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"lives": 3}

    def step(self, action):
        obs, *_ = super().step(action)
        return obs, 10, self.time == 6, False, {"lives": 3 - self.time // 2}


def test_records_show_raw_whole_games_while_learning_sees_clipped_lives(tmp_path):
    env = {"id": ThreeLives.id, "clip_rewards": True, "life_loss_is_terminal": True}
    trainer = train(tmp_path, NO_LEARNING, env, 12, eval={"every": 12, "episodes": 2})
    assert table(trainer, "episodes").tolist() == [(1, 6, 60, 6), (2, 12, 60, 6)]
    assert trainer.final["return_mean"] == 60
    assert trainer.final["value_realised"] == (1.5 + 1) / 2
    stored = trainer.agent.buffer[torch.arange(12)]
    assert (stored.reward.tolist(), stored.discount.tolist()) == ([1] * 12, [0.5, 0] * 6)


@pytest.mark.parametrize("twin", [True, False])
def test_shaped_cartpole_learns_from_the_shaped_reward_and_records_the_real_one(twin, tmp_path):
    trainer = train(
        tmp_path, NO_LEARNING, {"id": "CartPole-v1", "shaping": "cartpole", "twin": twin}, 60
    )
    stored, env = trainer.agent.buffer[torch.arange(60)], gym.make("CartPole-v1").unwrapped
    x, _, angle, _ = stored.next_obs.abs().T
    torch.testing.assert_close(
        stored.reward, 1 - x / env.x_threshold - angle / env.theta_threshold_radians
    )
    episodes = table(trainer, "episodes")
    assert len(episodes) and np.array_equal(episodes["return"], episodes["length"])


def test_the_q_trace_is_smoothed_from_zero(tmp_path):
    trace = table(train(tmp_path, NO_LEARNING, {"id": OneState.id}, 50), "q_values")
    assert trace["step"].tolist() == list(range(1, 51))
    expected = trace["max_q"] * (1 - 0.995 ** trace["step"])
    assert trace["max_q_smoothed"] == pytest.approx(expected, rel=1e-4)


def test_a_nan_reward_stops_the_run_and_names_the_step(tmp_path):
    with pytest.raises(RunFailed, match="At step 1, the env gave a reward of nan"):
        train(tmp_path, NO_LEARNING, {"id": OneState.id, "kwargs": {"reward": np.nan}}, 5)


@pytest.mark.parametrize(
    ("envs", "settings"),
    [
        (1, {"target_every": 7}),
        (2, {"train_every": 6, "updates": 2, "target_every": 50}),
        (4, {"train_every": 2, "target_every": 30}),
        (3, {"train_every": 4, "target_every": 10}),
    ],
)
def test_a_routine_in_native_code_learns_as_single_steps_do(envs, settings, tmp_path, monkeypatch):
    def weights(name):
        dqn = algo("dqn", learning_starts=21, batch_size=8, **settings)
        env = {"id": "CartPole-v1", "num_envs": envs}
        agent = train(tmp_path / name, dqn, env, 300, capture=True).agent
        return (
            agent.finished_updates,
            *agent.online.parameters(),
            *agent.target.network.parameters(),
        )

    in_routines = weights("routines")
    monkeypatch.setattr(OffPolicy, "routine", lambda *_: None)
    monkeypatch.setattr(OffPolicy, "steps_until_learning", lambda _: 1)
    assert all(map(torch.equal, in_routines, weights("single")))


def test_the_shortcut_to_next_values_bootstraps_at_every_time_limit(tmp_path, monkeypatch):
    def targets(name):
        ppo = algo("ppo", rollout_steps=64, epochs=1)
        env = {"id": "CartPole-v1", "num_envs": 5, "max_episode_steps": 13}
        agent = train(tmp_path / name, ppo, env, 2 * 64 * 5).agent
        steps = agent.buffer.steps
        assert (steps.end & (steps.discount > 0)).sum() > 16 and (steps.discount == 0).any()
        return bool(agent.next_values), steps.value_target

    has_shortcut, with_it = targets("with")
    monkeypatch.setattr("rlexp.algos.base.rollouts._WORTH_A_SHORTCUT", 999)
    still_has, without = targets("without")
    assert has_shortcut and not still_has
    torch.testing.assert_close(with_it, without)
