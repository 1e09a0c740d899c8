"""`init_from`: a run that starts from another's networks."""

import shutil
from pathlib import Path

import pytest
import yaml
from cli.harness import REPO, SMOKE, assert_same_run, config, files, info
from cli.test_cli_held_out import MARKET

from rlexp.runs.checkpoint import Checkpoint

PPO = f"{SMOKE} algo=ppo env=pendulum preset=tuned algo.rollout_steps=16 device.capture=false"
PPO += " eval.episodes=0"


def tensors(run, prefix="agent."):
    return Checkpoint(Path(run, "checkpoint")).tensors(prefix)


def assert_same_weights(ours, theirs):
    names = [name for name in ours if name.endswith(("weight", "bias", "log_std"))]
    assert names and all(ours[name].equal(theirs[name]) for name in names)


def test_a_run_starts_from_the_networks_and_statistics_of_another(cli):
    cli(f"{PPO} steps=128 hydra.run.dir=a")
    before = files("a")
    cli(f"{PPO} steps=2 env.num_envs=2 env.kwargs.g=5 seed=1 init_from=a hydra.run.dir=b")
    ours, theirs = tensors("b"), tensors("a")
    assert_same_weights(ours, theirs)
    assert ours["normalise.count"] == ours["reward_scaler.returns.count"] == 130
    assert ours["step"] == 2 and ours["actor_optimiser.steps"] == 0 and files("a") == before
    source = {"run": Path("a").resolve().as_posix(), "step": 128}
    assert info("b")["init_from"] == source | {"checksum": Checkpoint(Path("a/checkpoint")).digest}
    assert config("b")["init_from"] == source["run"]


def test_a_resume_has_no_need_of_the_first_run(cli):
    cli(f"{SMOKE} steps=200 hydra.run.dir=a")
    line = f"{SMOKE} init_from=a eval.every=100"
    cli(f"{line} steps=300 hydra.run.dir=whole"), cli(f"{line} steps=150 hydra.run.dir=cut")
    shutil.rmtree("a")
    cli("resume cut steps=300")
    assert_same_run("whole", "cut")
    assert info("cut")["init_from"]["step"] == 200


def test_init_best_takes_the_policy_that_evaluated_best(cli):
    Path("train.txt").write_text("1")
    line = f"{MARKET} env.kwargs.drift=-1 algo.learning_starts=10 device.capture=false"
    cli(f"{line} hydra.run.dir=a")
    cli(f"{line} steps=1 init_from=a init_best=true hydra.run.dir=b")
    assert_same_weights(tensors("b"), tensors("a", "best.agent."))
    assert info("b")["init_from"]["step"] == 20


def test_what_doesnt_fit_is_refused_by_name(cli):
    cli(f"{PPO} steps=4 hydra.run.dir=runs/a")
    for typed, message in {
        "network.hidden=[64,32]": "actor.features.torso.3.weight has the shape [32, 64] here",
        "network.hidden=64": "is missing here",
        "env.frame_stack=2": "env.frame_stack is 2 here and 1 there",
        "network.activation=tanh": "network.activation is tanh here and relu there",
        "algo.normalise_observations=false": "algo.normalise_observations is False here",
        "algo.normalise_rewards=false": "algo.normalise_rewards is False here",
        "env.hide=2": "env.hide is [2] here and [] there",
        "env.n_actions=5": "an action has 5 choices here, and had 1 numbers",
        "init_from=runs": "holds several runs",
        "init_from=nowhere": "init_from: There is no folder",
        "init_best=true": "had eval.episodes=0",
        "init_from=null init_best=true": "needs init_from",
    }.items():
        assert message in cli(f"{PPO} init_from=runs/a {typed}", expect=2).err
    assert "actor." in cli(f"{SMOKE} algo=sac env=pendulum init_from=runs/a", expect=2).err
    assert not Path("outputs").exists()


def test_a_network_that_only_learns_may_be_new(cli):
    quick = f"{SMOKE} steps=1 device.capture=false"
    cli(f"{quick} algo=reinforce hydra.run.dir=a")
    assert "has no critic" in cli(f"{quick} algo=ppo seed=1 init_from=a hydra.run.dir=b").err
    assert_same_weights(tensors("b", "agent.actor."), tensors("a", "agent.actor."))


def test_a_new_target_copies_the_network_that_was_taken_over(cli):
    line = f"{SMOKE} env=pendulum preset=tuned steps=1 eval.episodes=0 device.capture=false"
    line += " network.hidden=8 network.activation=relu algo.normalise_observations=true"
    line += " algo.normalise_rewards=false"
    cli(f"{line} algo=ppo hydra.run.dir=a")
    cli(f"{line} algo=td3 seed=1 init_from=a hydra.run.dir=b")
    assert_same_weights(tensors("b", "agent.target_actor.network."), tensors("a", "agent.actor."))


def test_a_changed_starting_value_is_honoured(cli):
    cli(f"{PPO} steps=128 hydra.run.dir=a")
    cli(f"{PPO} steps=1 init_from=a algo.initial_std=1 hydra.run.dir=b")
    assert tensors("b")["actor.log_std"] == 0
    sac = f"{SMOKE} algo=sac device.capture=false eval.episodes=0 algo.alpha=1"
    cli(f"{sac} steps=110 hydra.run.dir=c")
    cli(f"{sac} steps=1 init_from=c algo.alpha_lr=0 hydra.run.dir=d")
    assert tensors("c")["log_alpha.0"] != 0 == tensors("d")["log_alpha.0"]


def test_nothing_that_the_first_run_names_is_imported(cli):
    cli(f"{SMOKE} steps=1 hydra.run.dir=a")
    shared = config("a")
    shared["algo"]["agent"] = shared["network"]["torso"] = shared["env"]["id"] = "evil:Thing"
    Path("a/config.yaml").write_text(yaml.safe_dump(shared))
    Path("evil.py").write_text("open('imported', 'w')")
    cli(f"{SMOKE} steps=1 init_from=a")
    assert not Path("imported").exists()


def test_a_users_table_is_taken_over(cli, monkeypatch):
    monkeypatch.syspath_prepend(REPO / "examples")
    line = "train algo.agent=tabular:QLearning algo=q_learning env.id=Taxi-v4 eval.episodes=0"
    line += f" -cd {(REPO / 'examples/conf').as_posix()} device.capture=false"
    cli(f"{line} steps=50 hydra.run.dir=a")
    cli(f"{line} steps=1 seed=1 init_from=a hydra.run.dir=b")
    assert (tensors("a")["tables"] != tensors("b")["tables"]).sum() == 1


@pytest.mark.parametrize("name", ["ppo", "rainbow"])
def test_a_run_of_format_1_can_be_the_first(cli, name):
    shutil.copytree(REPO / "tests/cli/fixtures/format_1" / name, "a")
    cli("train --config a/config.yaml init_from=a seed=9 steps=1 eval.episodes=0 hydra.run.dir=b")
    assert_same_weights(tensors("b"), tensors("a"))
