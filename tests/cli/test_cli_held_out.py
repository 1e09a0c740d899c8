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
SHOP = f"{SMOKE} algo=sac env.id={HERE}:Shop steps=4 eval.episodes=2 device.capture=false"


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


class Shop(gym.Env):
    """Its observation has these parts, in this order. Each episode pays the number of its day."""

    def __init__(self, parts=("a", "b"), top=1.0, in_order=False):
        self.observation_space = gym.spaces.Dict([(key, gym.spaces.Box(0, 1)) for key in parts])
        self.action_space, self.in_order = gym.spaces.Box(-top, top), in_order

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0 if seed is not None else self.day + 1
        self.day = self.day if self.in_order else int(self.np_random.integers(100))
        return dict.fromkeys(self.observation_space, np.float32([self.day / 100])), {}

    def step(self, action):
        return dict.fromkeys(self.observation_space, np.float32([0])), self.day, True, False, {}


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
        ("eval.env.kwargs.size=2", "the observation has obs [2] here, and had obs [1]"),
        ("eval.env.frame_stack=2", "eval.env.frame_stack can't differ"),
        ("eval.env.kwarg.size=2", "Did you mean eval.env.kwargs"),
        ("eval.env=pendulum", "holds several settings"),
        ("env.kwargs.offers_mask=true eval.env.kwargs.offers_mask=false", "offers none"),
        ("env.hide=0 eval.env.hide=[]", "has never seen 0"),
        ("env.one_copy=true eval.env.kwargs.drift=1", "rlexp eval"),
    ],
)
def test_a_held_out_env_that_cant_serve_is_refused_before_training(cli, typed, message):
    assert message in cli(f"{MARKET} {typed}", expect=2).err
    assert not Path("outputs").exists()


def test_eval_refuses_what_it_cant_change(cli):
    cli(f"{MARKET} hydra.run.dir=a")
    for typed, message in {
        "env.kwargs.size=2": "the observation has obs [2] here",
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


def test_parts_may_be_renamed_but_not_moved(cli):
    cli(f"{SHOP} hydra.run.dir=a")
    for command in (f"eval a {TRUST} env", f"{SHOP} init_from=a env", f"{SHOP} eval.env"):
        cli(f"{command}.kwargs.parts=[z,b]")
        for moved in ("[b,a]", "[b,c]"):
            assert "Their order counts" in cli(f"{command}.kwargs.parts={moved}", expect=2).err
        assert "obs['c'] [1] here" in cli(f"{command}.kwargs.parts=[a,b,c]", expect=2).err
        wider = cli(f"{command}.kwargs.top=4", expect=2 if command.endswith("eval.env") else 0)
        assert "actions go from -4 to 4 here, and went from -1 to 1" in wider.err


def test_an_env_that_walks_through_its_days_is_seeded_once(cli):
    cli(f"{SHOP} hydra.run.dir=a")
    assert played(cli, "a env.kwargs.in_order=true") == [0, 1]
    cli(f"{SHOP} eval.env.kwargs.in_order=true hydra.run.dir=b")
    assert rlexp.load("b").info["final"]["return_mean"] == 0.5 and played(cli, "b") == [0, 1]


def test_an_export_is_for_the_training_env(cli, monkeypatch):
    cli(f"{SHOP} eval.env.hide=a hydra.run.dir=a")
    monkeypatch.setattr("rlexp.export.write.export", lambda policy, _: policy)
    assert rlexp.load("a", HERE).export(overrides="env.kwargs.top=1").observations.hidden is None


def test_a_repeated_config_follows_what_is_changed(cli):
    def repeated(run, typed):
        return yaml.safe_load(cli(f"train --config {run}/config.yaml {typed} -c {TRUST}").out)

    line = f"train env.id={HERE}:Market steps=40 device.capture=false"
    assert "offers no action mask" in cli(f"{line} env.masks=true hydra.run.dir=a").err
    cli(f"{line} env.masks=false hydra.run.dir=b")
    masks = [repeated(run, "env.kwargs.offers_mask=true")["env"]["masks"] for run in "ab"]
    assert masks == [True, False]
    assert repeated("a", "eval.env.kwargs.drift=1")["eval"]["max_share"] is None
    assert "ignores" in cli(f"eval a env.kwargs.offers_mask=true {TRUST}").err


def test_a_best_policy_that_few_episodes_chose_says_so(cli):
    cli(f"train env.id={HERE}:Market env.kwargs.drift=-1 steps=40 hydra.run.dir=a")
    assert "only 1 of eval.episodes" in cli(f"eval a --best {TRUST}").err


def test_init_from_refuses_weights_that_were_trained_without_layer_norm(cli):
    cli(f"{SMOKE} steps=20 hydra.run.dir=a")
    line = f"{SMOKE} steps=20 init_from=a network.layer_norm=true"
    assert "network.layer_norm is True here and False there" in cli(line, expect=2).err
    config = Path("a/config.yaml")  # as a run of format 1 has it
    text = config.read_text(encoding="utf-8").replace("  layer_norm: false\n", "")
    config.write_text(text, encoding="utf-8")
    assert "layer_norm" not in text and "network.layer_norm" in cli(line, expect=2).err
