"""Evaluation on another env than the training one, and with exploration."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from cli.harness import SMOKE, assert_same_run, config

import rlexp

HERE = "cli.test_cli_held_out"
TRUST = f"--import {HERE}"
MARKET = f"{SMOKE} env.id={HERE}:Market eval.bias_episodes=0 eval.every=20 steps=60"


class Market(gym.Env):
    """An episode is one step. It pays the number in a file, and `drift` more each time."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, prices="train.txt", drift=0, size=1, offers_mask=False):
        self.prices, self.drift, self.day = np.loadtxt(prices, ndmin=1), drift, 0
        self.observation_space = gym.spaces.Box(0, self.prices.max(), (size,))
        self.seen = np.zeros(size, np.float32), {"action_mask": [1, 1]} if offers_mask else {}

    def reset(self, *, seed=None, options=None):
        return self.seen

    def step(self, action):
        self.day += 1
        return self.seen[0], self.prices[0] + self.drift * self.day, True, False, {}


class Maze(gym.Env):
    """It takes both actions to get out, in states that look alike. A greedy policy never does."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.taken = set()
        return 0, {}

    def step(self, action):
        self.taken.add(action)
        return 0, -1.0, len(self.taken) == 2, False, {}


@pytest.fixture(autouse=True)
def price_files(cli):
    for name, price in {"train": 1, "valid": 2, "test": 3}.items():
        Path(f"{name}.txt").write_text(str(price))


def played(cli, line):
    return json.loads(cli(f"eval {line} --episodes 2 --json {TRUST}").out)["returns"]


def test_a_run_trains_on_one_file_and_is_evaluated_on_others(cli):
    cli(f"{MARKET} eval.env.kwargs.prices=valid.txt hydra.run.dir=a")
    run = rlexp.load("a")
    assert set(run.episodes["return"]) == {1} and run.eval.return_mean.tolist() == [2, 2, 2]
    assert config("a")["eval"]["env"] == {"kwargs": {"prices": "valid.txt"}}
    assert "with env.kwargs.prices=valid.txt, over" in cli(f"eval a {TRUST}").out
    assert played(cli, "a env.kwargs.prices=train.txt") == [1, 1]
    Path("train.txt").unlink()  # as for someone who was given only the run
    assert played(cli, "a env.kwargs.prices=test.txt --best") == [3, 3]


def test_each_held_out_evaluation_starts_from_a_new_env_and_a_resume_is_exact(cli):
    line = f"{MARKET} algo.learning_starts=10 eval.env.kwargs.drift=10 eval.episodes=2"
    line += " algo.lr_decay_steps=0 algo.epsilon_decay_steps=9"
    cli(f"{line} hydra.run.dir=whole")
    assert rlexp.load("whole").eval.return_mean.tolist() == [16, 16, 16]
    cli(f"{line} steps=30 hydra.run.dir=cut")
    assert "can't change eval.env" in cli(f"resume cut eval.env.kwargs.drift=1 {TRUST}", 2).err
    cli(f"resume cut steps=60 {TRUST}")
    assert_same_run("whole", "cut")


def test_the_best_policy_is_played_on_the_env_as_it_was_then(cli):
    cli(f"{MARKET} env.kwargs.drift=-1 eval.episodes=2 steps=50 hydra.run.dir=a")
    cli(f"resume a steps=60 {TRUST}")
    assert played(cli, "a --best") == [1 - 21, 1 - 22] and played(cli, "a") == [1 - 61, 1 - 62]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("eval.env.kwargs.prices=missing.txt", "eval.env: "),
        ("eval.env.kwargs.price=valid.txt", "price"),
        ("eval.env.kwargs.size=2", "its observations are obs of (2,)"),
        ("eval.env.frame_stack=2", "eval.env.frame_stack can't differ"),
        ("eval.env.kwarg.size=2", "Did you mean eval.env.kwargs"),
        ("eval.env=pendulum", "holds several settings"),
        ("env.kwargs.offers_mask=true eval.env.kwargs.offers_mask=false", "offers none"),
        ("env.one_copy=true eval.env.kwargs.drift=1", "rlexp eval"),
    ],
)
def test_a_held_out_env_that_cant_serve_is_refused_before_training(cli, typed, message):
    assert message in cli(f"{MARKET} {typed}", expect=2).err
    assert not Path("outputs").exists()


def test_eval_refuses_what_it_cant_change(cli):
    cli(f"{MARKET} hydra.run.dir=a")
    for typed, message in {
        "env.kwargs.size=2": "needs the observations and actions that it trained with",
        "algo.lr=1": "Only the env's settings",
        "env.n_actions=3": "env.n_actions can't differ",
        "env.kwargs.drift=1,2": "several values",
    }.items():
        assert message in cli(f"eval a {typed} {TRUST}", expect=2).err


@pytest.mark.parametrize("change", [{"id": "evil:Env"}, {"wrappers": [{"name": "evil:Wrap"}]}])
def test_a_shared_runs_held_out_env_imports_nothing_unasked(cli, change):
    cli(f"{SMOKE} steps=20 hydra.run.dir=a")
    shared = config("a")
    shared["eval"]["env"] = change
    Path("a/config.yaml").write_text(yaml.safe_dump(shared))
    assert "--import evil" in cli("eval a", expect=2).err


def test_a_run_says_when_it_needs_chance_and_sample_gives_it(cli):
    line = f"{SMOKE} algo=ppo algo.rollout_steps=16 env.id={HERE}:Maze env.max_episode_steps=40"
    assert "--sample" in cli(f"{line} steps=200 hydra.run.dir=a").err
    assert "--sample" not in cli(f"{MARKET} algo.learning_starts=10").err
    assert played(cli, "a") == [-40, -40] and min(played(cli, "a --sample")) > -20
    policy = rlexp.load("a", HERE).policy
    first, other, again = (policy.evaluate(20, seed, sample=True) for seed in (0, 1, 0))
    assert first == again != other
