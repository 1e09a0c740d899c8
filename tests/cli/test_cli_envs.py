"""Any env that a user brings is checked, scaled and left unharmed."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cli.harness import assert_same_run, config, info

import rlexp
from rlexp.runs.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("cli")
TRUST = "--import envs.brought"


def on(name):
    return f"env=gym env.id=envs.brought:{name}"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("NoSeed", ["takes no seed", "brought.py, line", "def reset(self, *, seed=None"]),
        ("NoInfo", ["(obs, info)", "brought.py, line"]),
        ("FourValues", ["returned 4 values", "terminated, truncated"]),
        ("TwoRewards", ["one number", "weighted sum"]),
        ("NoReward", ["one number", "None"]),
        ("InfoTooEarly", ["truncated has to be True or False"]),
        ("Raising", ["ZeroDivisionError", "brought.py, line"]),
        ("TooLong", ["(2,)", "(7,)"]),
        ("OneNumber", ["Return the shape (2,)"]),
        ("Swapped", ["(8, 12, 3)", "(12, 8, 3)"]),
        ("Fractions", ["uint8", "0.9", "whole numbers"]),
        ("Overflowing", ["300"]),
        ("Flags", ["Discrete(6)", "(6,)"]),
        ("Negative", ["from 0 to 5"]),
        ("MissingPart", ["no obs['b']"]),
        ("Sign env.wrappers=[NormalizeObservation]", ["algo.normalise_observations=true"]),
        ("Sign env.wrappers=[NormalizeReward]", ["algo.normalise_rewards=true"]),
        ("Locked env.num_envs=2", ["in use", "env.num_envs=1"]),
        ("Sign-v0", ["env.id=envs.brought:Sign"]),
    ],
)
def test_what_would_be_misread_is_refused_before_a_folder_is_made(cli, name, words):
    message = cli(f"train {on(name)}", expect=2).err
    assert [word for word in words if word not in message] == []
    assert not Path("outputs").exists()


def test_an_unknown_id_is_traced_to_its_cause(cli, monkeypatch):
    Path("mine.py").write_text("register('Maze-v7')", encoding="utf-8")
    assert "env.id=mine:Maze-v7" in cli("train env.id=Maze-v7", expect=2).err
    Path("queue.py").touch()
    assert "Rename the file" in cli("train env.id=queue:Queue-v0", expect=2).err
    monkeypatch.setitem(
        sys.modules, "gym", SimpleNamespace(envs=SimpleNamespace(registry=["Old-v0"]))
    )
    assert "the old gym package" in cli("train env.id=Old-v0", expect=2).err


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (f"{on('Guarded')} algo=ppo", "observation is NaN or infinite at index [1]"),
        (on("LateMisfit"), "Return the shape (2,)"),
        (f"{on('Endless')} episodes=3 algo.learning_starts=1e6", "may never be spent"),
    ],
)
def test_a_later_fault_stops_the_run_and_suggests_no_resume(cli, typed, cause, monkeypatch):
    monkeypatch.setattr("rlexp.training.loop._ENDLESS", 500)
    message = cli(f"train {typed} eval.episodes=0", expect=1).err
    assert cause in message and "resume" not in message


@pytest.mark.parametrize(
    ("name", "algo", "best"),
    [
        *(
            (name, "dqn", 20)
            for name in ("Sloppy", "WithText", "Balance", "Tiny", "Timestamp", "Gps")
        ),
        ("Codes", "dqn", 20),
        ("Codes", "ppo", 20),
        ("Millions", "sac", 20e6),
        ("Millionths", "dqn", 20e-6),
        ("Millionths", "ppo", 20e-6),
        ("Bandit", "c51", 300),
        ("Bandit", "ppo", 300),
    ],
)
def test_the_defaults_learn_whatever_the_units(name, algo, best):
    steps = (8_000 if algo == "ppo" else 2_500) * (3 if name == "Codes" else 1)
    run = rlexp.train(f"{on(name)} algo={algo} steps={steps} algo.gamma=0.5 eval.every={steps}")
    final = run.info["final"]
    assert final["return_mean"] >= 0.9 * best
    assert run.policy.evaluate(10)["return_mean"] >= 0.9 * best
    # A step pays about 1/20 of the best, and γ = 0.5 nearly doubles that.
    value = best if name == "Bandit" else best / 20 * 1.9
    assert [final["value_estimate"], final["value_realised"]] == pytest.approx([value] * 2, rel=0.3)
    if algo in ("dqn", "c51"):
        assert run.q_values.max_q[-200:].mean() == pytest.approx(value, rel=0.3)
    assert (run.info["value_units"], run.info["eager_because"]) == ("env", {})


def test_the_smoothed_q_counts_env_steps():
    line = "steps=200 algo.learning_starts=999 eval.episodes=0 env.id=probes:OneStateProbe-v0"
    line += " algo.normalise_observations=false algo.normalise_rewards=false"
    one, eight = (rlexp.train(f"{line} env.num_envs={n}").q_values.iloc[-1] for n in (1, 8))
    assert eight.tolist() == pytest.approx(one.tolist(), rel=1e-4)


def test_an_env_is_never_stepped_past_its_limit_unasked(cli):
    line = f"train {on('Series-v0')} steps=60"
    assert "eval.past_limit=true" in cli(f"{line} hydra.run.dir=a").out
    assert "bias" not in info("a")["final"] and info("a")["bias_missing"]
    assert "IndexError" in cli(f"{line} eval.past_limit=true hydra.run.dir=b", expect=1).err
    cli(f"resume b eval.past_limit=false eval.every=50% {TRUST}")
    assert info("b")["final"]["return_mean"] == info("a")["final"]["return_mean"]
    assert config("b")["eval"]["every"] == 30


def test_the_limit_lies_inside_the_wrappers():
    line = "env=pendulum steps=200 eval.episodes=1 eval.every=200"
    run = rlexp.train(f"{line} env.wrappers=[envs.brought:Repeat] eval.past_limit=true")
    assert run.episodes.length.tolist() == [50] * 4 and "bias" in run.info["final"]
    assert rlexp.train(f"{line} env.wrappers=[TimeAwareObservation]").episodes.length[0] == 200


@pytest.mark.parametrize(("name", "copies"), [("Locked", 1), ("OneWorld", 1), ("GlobalDice", 4)])
def test_an_env_that_allows_one_copy_gets_one(name, copies):
    run = rlexp.train(f"{on(name)} algo=ppo steps=400 eval.every=30")
    assert run.config["env"]["num_envs"] == copies
    assert set(run.episodes.length) == {20}
    assert 5 < run.info["final"]["return_mean"] <= 20 and run.policy.evaluate(1)


def test_stdout_holds_only_results(cli):
    assert "ready" not in cli(f"train {on('Chatty')} --cfg job").out
    trained = cli(f"train {on('Chatty')} steps=20 hydra.run.dir=a")
    assert "ready" not in trained.out and "ready, says" in trained.err
    assert json.loads(cli(f"eval a --json {TRUST}").out)["episodes"] == 20


@pytest.mark.parametrize("stop", [61, 70])
def test_what_an_env_keeps_between_episodes_is_resumed(cli, stop):
    line = f"train {on('Curriculum')} experiment=smoke eval.every=999"
    cli(f"{line} steps=150 hydra.run.dir=whole")
    cli(
        f"{line} steps={stop} hydra.run.dir=cut algo.lr_decay_steps=150 algo.epsilon_decay_steps=30"
    )
    cli(f"resume cut steps=150 {TRUST}")
    assert info("cut")["inexact_resumes"] == []
    assert_same_run("whole", "cut")


def test_an_env_that_is_built_at_random_comes_back_as_it_was(cli):
    cli(f"train {on('BuiltAtRandom')} steps=30 eval.episodes=0 hydra.run.dir=a")
    cli(f"resume a steps=50 {TRUST}")
    assert info("a")["inexact_resumes"] == []
    assert Checkpoint(Path("a/checkpoint")).small["agent.normalise.variance"][1] == 0  # one layout


def test_evaluation_goes_on_from_where_training_is_with_or_without_a_resume(cli):
    line = f"train {on('WalksForward')} eval.every=60 eval.episodes=1 algo.lr_decay_steps=0"
    line += " algo.epsilon_decay_steps=0"
    cli(f"{line} steps=130 hydra.run.dir=whole")
    cli(f"{line} steps=70 hydra.run.dir=cut")
    cli(f"resume cut steps=130 {TRUST}")
    assert_same_run("whole", "cut")
    assert info("cut")["inexact_resumes"] == []
    run = rlexp.load("whole", ["envs.brought"])
    assert run.eval.return_mean.tolist() == [5, 8, 8]
    assert run.policy.evaluate(1)["return_mean"] == 8


def test_an_env_that_rewinds_when_seeded_is_seeded_once():
    run = rlexp.train(f"{on('Rewinds')} steps=60 eval.episodes=0")
    assert run.episodes["return"].tolist() == [1, 2, 3]


def test_a_handle_is_never_handed_to_another_copy(cli):
    cli(f"train {on('WithAHandle')} steps=30 eval.episodes=1 hydra.run.dir=a")
    assert "handle couldn't be restored" in cli(f"resume a steps=50 {TRUST}").out


def test_what_cant_be_resumed_is_listed(cli):
    cli(f"train {on('Unsaveable')} steps=50 eval.episodes=0 hydra.run.dir=a")
    assert "levels couldn't be restored" in cli(f"resume a steps=60 {TRUST}").out
    assert info("a")["inexact_resumes"] == [50]


def test_a_repeated_config_follows_a_new_budget(cli):
    cli("train env=acrobot steps=100 eval.episodes=0 hydra.run.dir=a")
    again = cli("train --config a/config.yaml steps=400 algo.epsilon_decay_steps=7 --cfg job")
    assert "lr_decay_steps: 400" in again.out and "epsilon_decay_steps: 7" in again.out
    assert "algo.lr_decay_steps=400 (from 100)" in again.err


def test_dear_evaluations_are_smaller_but_evenly_spread():
    run = rlexp.train(
        "env=acrobot env.twin=false env.max_episode_steps=20 algo.gamma=0.5 steps=1000"
    )
    assert set(np.diff(run.eval.step)) == {50}
    assert run.info["evaluation_episodes"] == [1] * 19 + [10]
