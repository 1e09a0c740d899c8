"""`rlexp eval`, `rlexp.train` and `rlexp.load`."""

import json
import random
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from cli.harness import SCRIPTED, SMOKE, TRUST, files, info
from scipy import stats

import rlexp


def test_eval_gives_the_mean_and_its_interval(cli):
    cli(f"{SMOKE} env=pendulum hydra.run.dir=a")
    before = files("a")
    result = json.loads(cli("eval a --episodes 4 --json").out)
    mean, returns = result["return_mean"], result["returns"]
    assert len(set(returns)) == 4 and mean == pytest.approx(np.mean(returns))
    assert result["interval"] == pytest.approx(stats.t.interval(0.95, 3, mean, stats.sem(returns)))
    assert f"mean return {mean:.2f}, 95% interval" in cli("eval a --episodes 4").out
    assert "interval" not in cli("eval a --episodes 1").out
    assert "at least 1" in cli("eval a --episodes 0", expect=2).err
    assert files("a") == before


def test_the_best_policy_is_the_one_that_evaluated_best(cli):
    for seed in range(10):  # until the last evaluation isn't the best
        line = f"experiment=smoke env=pendulum eval.every=100 seed={seed}"
        run = rlexp.train(f"{line} steps=800")
        if (step := int(run.eval.step[run.eval.return_mean.idxmax()])) < 800:
            break
    best, then = run.load_policy(best=True), rlexp.train(f"{line} steps={step}").policy
    assert best.evaluate(2) == then.evaluate(2) != run.policy.evaluate(2)
    assert (
        json.loads(cli(f"eval {run.path.as_posix()} --best --episodes 1 --json").out)["step"]
        == step
    )


def test_a_video_has_a_frame_for_each_step(cli):
    imageio = pytest.importorskip("imageio.v2")
    cli(f"{SMOKE} steps=20 hydra.run.dir=a")
    result = json.loads(cli("eval a --video --episodes 1 --json").out)
    with imageio.get_reader(result["video"]) as video:
        frames = list(video.iter_data())
    assert len(frames) == result["return_mean"] and frames[0].shape == (400, 600, 3)
    assert not np.array_equal(frames[0], frames[-1])


def test_an_env_that_cant_draw_says_so(cli):
    cli(f"{SMOKE} {SCRIPTED} steps=20 hydra.run.dir=a")
    assert "can't draw itself" in cli(f"eval a --video {TRUST}", expect=2).err


def test_the_normaliser_is_restored_and_frozen_in_a_new_process(cli):
    settings = "env.kwargs.offset=1000 algo.normalise_observations=true algo.gamma=0"
    run = rlexp.train(f"experiment=smoke {SCRIPTED} {settings} steps=1500 hydra.run.dir=a")
    before = {name: t.clone() for name, t in run.policy.agent.normalise.state_dict().items()}
    here = run.policy.evaluate(5)
    assert all(before[name].equal(t) for name, t in run.policy.agent.normalise.state_dict().items())
    command = [sys.executable, "-m", "rlexp", "eval", run.path, "--json", "--episodes=5"]
    there = subprocess.check_output([*command, *TRUST.split()], cwd=Path(__file__).parents[1])
    assert json.loads(there)["returns"] == here["returns"]
    assert here["return_mean"] > 27  # of 30; guessing gets 15


def test_training_from_python_repeats_and_leaves_no_trace(cli):
    def state():
        streams = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
        return streams, torch.get_rng_state().tolist(), signal.getsignal(signal.SIGINT)

    before = state()
    first = rlexp.train("experiment=smoke network.hidden=[16,8]")
    rlexp.train(["experiment=smoke", "algo=rainbow", "steps=20"]).policy.evaluate(1)
    again = rlexp.train({"experiment": "smoke", "network.hidden": [16, 8], "seed": np.int64(0)})
    assert state() == before
    assert first.path != again.path and first.episodes.equals(again.episodes)
    assert rlexp.load(first.path).q_values.equals(again.q_values) and len(first.q_values) == 400


@pytest.mark.parametrize("typed", ["algo=dqn env.frame_stack=2", "algo=sac", "algo=ppo"])
def test_a_policy_plays_gymnasiums_env(cli, typed):
    policy = rlexp.train(f"experiment=smoke env=pendulum steps=20 {typed}").policy
    env = gym.make("Pendulum-v1")
    obs, _ = env.reset(seed=0)
    assert env.action_space.contains(policy(obs))


def test_python_gets_exceptions(cli):
    with pytest.raises(rlexp.UserError, match="Did you mean seed"):
        rlexp.train({"sed": 1})
    with pytest.raises(rlexp.RunFailed, match="the simulator broke"):
        rlexp.train(f"experiment=smoke {SCRIPTED} env.kwargs.fault=raise")
    assert rlexp.load("outputs").runs.status.tolist() == ["failed"]
    assert "holds runs, but isn't one" in cli("eval outputs", expect=2).err


def test_tensorboard_mirrors_the_tables_across_a_resume(cli):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    cli(f"{SMOKE} tensorboard=true steps=250 hydra.run.dir=a")
    cli("resume a steps=400")
    events, run = reader.EventAccumulator("a/tensorboard").Reload(), rlexp.load("a")
    assert info("a")["steps"] == 400
    assert [e.value for e in events.Scalars("episodes/return")] == run.episodes["return"].tolist()
    assert events.Scalars("eval/return_mean")[-1].value == run.info["final"]["return_mean"]
