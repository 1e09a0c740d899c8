"""A resumed run equals an unbroken one."""

import os
import random
import signal
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
from cli.harness import (
    ALGOS,
    CONTINUOUS_ONLY,
    SCRIPTED,
    SMOKE,
    TRUST,
    WINDOWS,
    assert_same_run,
    config,
    files,
    info,
    saved_step,
    started,
    wait_until,
)

from rlexp.runs.folder import RunFolder
from rlexp.training.loop import Trainer

# The same schedules whatever the budget: a preset may give them as shares of it.
FIXED = "algo.lr_decay_steps=1000"
PARTIAL = Path("cut/checkpoint/state.safetensors.partial")


def classic(algo):
    if algo == "pqn":  # its preset's rollout is longer than these runs
        return "algo=pqn env=cartpole env.num_envs=2"
    return f"algo={algo} env={'pendulum' if algo in CONTINUOUS_ONLY else 'cartpole'}"


def lander(algo):
    continuous = algo in CONTINUOUS_ONLY
    return f"algo={algo} env=lunarlander env.kwargs.continuous={continuous}"


def interrupt_after(patch, step):
    """Ctrl-C, at the first pause after `step`."""
    advance = Trainer._advance

    def advance_then_interrupt(trainer):
        advance(trainer)
        if trainer.progress.step >= step:
            signal.raise_signal(signal.SIGINT)

    patch.setattr(Trainer, "_advance", advance_then_interrupt)


@pytest.mark.parametrize(
    "typed",
    [
        *map(classic, ALGOS),
        "algo=dqn env=pendulum env.twin=false env.num_envs=2 env.frame_stack=2",
        "algo=dqn device.capture=false algo.train_every=8",
        lander("ppo"),
        "algo=dqn env=gym env.id=FrozenLake-v1",
    ],
)
def test_stopped_in_mid_episode(cli, monkeypatch, typed):
    line = f"{SMOKE} {typed} log_every=77 checkpoint.every=77"
    cli(f"{line} hydra.run.dir=whole")
    with monkeypatch.context() as patch:
        interrupt_after(patch, 231)
        assert cli(f"{line} hydra.run.dir=cut", expect=130).err.endswith("rlexp resume cut\n")
    assert info("cut")["status"] == "interrupted" and 231 <= saved_step("cut") < 240
    cli("resume cut")
    assert_same_run("whole", "cut")
    assert info("cut")["inexact_resumes"] == []


@pytest.mark.parametrize(
    ("typed", "short", "long"),
    [
        ("algo=dqn", "steps=255", "steps=400"),
        ("algo=dqn", "episodes=15", "episodes=30"),
        (f"algo=ppo env=acrobot {FIXED}", "steps=200", "steps=400"),
    ],
)
def test_a_larger_budget(cli, typed, short, long):
    cli(f"{SMOKE} {typed} {long} hydra.run.dir=whole")
    cli(f"{SMOKE} {typed} {short} hydra.run.dir=cut")
    assert "has finished" in cli("resume cut").out
    cli(f"resume cut {long}")
    assert_same_run("whole", "cut")
    assert config("whole") == config("cut")


def test_a_larger_budget_doesnt_bend_schedules(cli):
    cli(f"{SMOKE} algo.epsilon_decay_steps=50% hydra.run.dir=a")
    cli("resume a steps=800")
    assert (info("a")["steps"], config("a")["algo"]["epsilon_decay_steps"]) == (800, 200)


def test_other_changes_are_refused_by_name(cli):
    cli(f"{SMOKE} hydra.run.dir=a")
    before = files("a")
    for typed, words in {
        "network.hidden=[8] steps=500": "can't change network.hidden (this run has [128])",
        "network=small_cnn": "can't change network (this run has mlp)",
        "seed=1": "can't change seed",
        "steps=100": "has done 400 steps already",
        "steps=500.5": "steps=500.5 won't do",
        "steps=500 workers=2": "workers has no effect on a resume of one run",
    }.items():
        assert words in cli(f"resume a {typed}", expect=2).err
    assert files("a") == before


def test_a_killed_run_knows_how_far_it_got(cli):
    line = f"{SMOKE} {SCRIPTED} env.kwargs.fault=die checkpoint.every=100 hydra.run.dir=a"
    with started(line) as process:
        process.join()
    assert info("a")["status"] == "running"
    assert {"status": "interrupted", "steps": 200}.items() <= RunFolder(Path("a")).info().items()
    assert "has done 200 steps" in cli(f"resume a steps=150 {TRUST}", expect=2).err


def test_an_env_that_doesnt_repeat_is_recorded(cli):
    cli(f"{SMOKE} {SCRIPTED} env.kwargs.fault=unrepeatable steps=215 hydra.run.dir=a")
    assert "didn't repeat itself" in cli(f"resume a steps=300 {TRUST}").out
    assert info("a")["inexact_resumes"] == [215]
    assert b"\n8,245," in Path("a/episodes.csv").read_bytes()


def die_while_saving(number):
    """SIGKILL in the middle of writing the `number`th checkpoint."""
    fsync, seen = os.fsync, []

    def half_written(descriptor):
        if PARTIAL.exists() and os.path.samestat(PARTIAL.stat(), os.fstat(descriptor)):
            seen.append(descriptor)
            if len(seen) == number:
                os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
                psutil.Process().kill()
        fsync(descriptor)

    os.fsync = half_written


def kill_and_resume(cli, typed, kills, chance):
    """Every other kill falls in a checkpoint write, and the rest wherever the clock says."""
    line = f"{SMOKE} {typed} steps=3000 checkpoint.every=130 eval.every=500"
    cli(f"{line} hydra.run.dir=whole")
    line = f"{line} hydra.run.dir=cut"
    for kill in range(kills):
        if kill % 2:
            with started(line, partial(die_while_saving, chance.randint(1, 4))) as process:
                process.join()
            assert PARTIAL.exists()
        else:
            goal = saved_step("cut") + chance.randint(1, 400)
            with started(line) as process:
                wait_until(lambda goal=goal: saved_step("cut") >= goal)
                time.sleep(chance.uniform(0, 0.02))
                process.kill()
        assert process.exitcode in ((15, -15) if WINDOWS else (-signal.SIGKILL,))
        assert RunFolder(Path("cut")).info()["status"] == "interrupted"
        line = "resume cut"
    cli(line)
    assert_same_run("whole", "cut")
    assert info("cut")["inexact_resumes"] == []


@pytest.mark.parametrize("typed", [classic("double_dqn"), lander("dqn")])
def test_killed(cli, typed):
    kill_and_resume(cli, typed, 2, random.Random(typed))


@pytest.mark.slow
@pytest.mark.parametrize("typed", [*map(classic, ALGOS), *map(lander, ALGOS)])
def test_every_algorithm_killed(cli, typed):
    kill_and_resume(cli, typed, 2, random.Random(f"slow {typed}"))
