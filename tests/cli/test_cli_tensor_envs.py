"""A user's own env, written in torch."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli.harness import REPO, SMOKE, info

import rlexp

PPO = f"{SMOKE} algo=ppo env.num_envs=3 algo.rollout_steps=16 steps=240"


@pytest.fixture
def cli(cli):
    shutil.copy(REPO / "tests/envs/tensor_cases.py", ".")
    shutil.copy(REPO / "examples/inventory.py", ".")
    return cli


def load(run):
    return rlexp.load(run, ["tensor_cases", "inventory"])


def test_each_episode_is_recorded_at_its_step_with_its_return(cli):
    cli(f"{PPO} env.id=tensor_cases:Countdown hydra.run.dir=a")
    episodes = load("a").episodes
    assert info("a")["eager_because"] == {}
    assert set(zip(episodes.length, episodes["return"], strict=True)) == {
        *[(1, 1), (2, 3), (3, 6), (4, 10)]
    }
    assert 240 - 9 <= episodes.length.sum() <= 240
    free_at = [0, 0, 0]  # each episode starts at the step at which one of the three envs ended
    for step, length in zip(episodes.step, episodes.length, strict=True):
        free_at[free_at.index(step - 3 * length)] = step

    cli(f"{PPO} env.id=tensor_cases:Countdown device.capture=false hydra.run.dir=b")
    assert load("b").episodes.equals(episodes)


def test_a_budget_in_episodes_and_a_limit_from_init_are_kept(cli):
    line = "train experiment=smoke algo=dqn env.id=tensor_cases:Horizon steps=null episodes=25"
    cli(f"{line} env.kwargs.horizon=3 hydra.run.dir=a")
    episodes = load("a").episodes
    assert (len(episodes), episodes.length.max()) == (25, 3)


def test_it_resumes_exactly_however_often_it_is_evaluated(cli):
    line = f"{PPO} env.id=tensor_cases:Drift algo.lr_decay_steps=0 log_every=48"
    cli(f"{line} eval.every=1000 hydra.run.dir=whole")
    cli(f"{line} eval.every=48 steps=105 hydra.run.dir=parts")
    cli("resume parts steps=240 --import tensor_cases")
    whole, parts = load("whole"), load("parts")
    assert parts.episodes.equals(whole.episodes) and parts.train.equals(whole.train)
    assert parts.info["final"] == whole.info["final"] and parts.info["inexact_resumes"] == []


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_its_mask_is_kept_to(cli, algo):
    cli(f"{SMOKE} algo={algo} env.id=tensor_cases:Slots hydra.run.dir=a")
    assert set(load("a").episodes.length) == {4} and info("a")["eager_because"] == {}


def test_it_takes_wrappers_and_is_evaluated_and_filmed(cli):
    pytest.importorskip("imageio_ffmpeg")
    clip = "{name:ClipReward,kwargs:{max_reward:1}}"
    cli(f"{SMOKE} env.id=tensor_cases:Countdown env.wrappers=[{clip}] hydra.run.dir=a")
    assert (load("a").episodes["return"] == load("a").episodes.length).all()
    result = json.loads(cli("eval a --json --video --import tensor_cases").out)
    assert set(result["returns"]) == {1, 2, 3, 4} and list(Path("a").glob("*.mp4"))


def test_numpys_draws_are_never_frozen_into_native_code(cli):
    result = cli(f"{PPO} env.id=tensor_cases:WithNumPy hydra.run.dir=a")
    assert "eager torch" in result.err and info("a")["executor"] == "native"
    assert set(load("a").episodes.length[-40:]) == {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Summed", "the reward has to be a tensor of shape"),
        ("Mixed", "depends on the others"),
        ("Broadcast", "one shape and one dtype"),
        ("Cut", "int64 of shape (1,) from reset, but float32"),
        ("Swapped", "The order is: state, reward, terminated"),
        ("Counts", "changes self.episodes"),
        ("KeepsATensor", "changes self.total"),
        ("Clock", "changes self.time"),
        ("MixedAtTheEnd", "depends on the others"),
        ("Rounded", "but float64"),
        ("Seeded", "it seeds torch"),
        ("Singular", "Name it action_masks"),
        ("Branches", "use torch.where"),
        ("LikeGymnasium", "step(self, state, action)"),
        ("Countdwn", "Did you mean Countdown?"),
    ],
)
def test_a_mistake_is_refused_before_a_folder_is_made(cli, name, cause):
    assert cause in cli(f"{SMOKE} env.id=tensor_cases:{name} hydra.run.dir=a", expect=2).err
    assert not Path("a").exists()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("reward", "a reward of inf"), ("kind", "isn't in Dict"), ("size", "NaN or infinite")],
)
def test_a_later_fault_stops_the_run_at_its_step(cli, monkeypatch, fault, cause):
    monkeypatch.setattr("rlexp.envs.tensor_trial._MOST_STEPS", 10)
    line = f"{PPO} env.id=tensor_cases:Later env.kwargs.fault={fault} steps=999 eval.episodes=0"
    error = cli(line, expect=1).err
    assert "At step 900, " in error and cause in error


def test_the_example_learns_to_order_in_batches(cli):
    cli("train algo=ppo env.id=inventory:Inventory steps=40000 hydra.run.dir=a")
    run = load("a")
    assert run.info["eager_because"] == {}
    assert run.policy(np.array([0, 0])) >= 4 and run.policy(np.array([10, 5])) == 0
