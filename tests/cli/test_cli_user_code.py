"""Users' own code gives the right numbers, or a message."""

from pathlib import Path

import pytest
import torch
from cli.harness import assert_same_run

import rlexp
from rlexp.runs.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("cli")


def saved(run, name):
    return Checkpoint(run.path / "checkpoint").small[f"agent.{name}"]


def test_a_branch_on_a_python_value_is_honoured():
    typed = "experiment=smoke algo.agent=cli.variants:Shrinking steps=230"
    captured, eager = rlexp.train(typed), rlexp.train(f"{typed} device.capture=false")
    weights = "online.0.features.torso.1.weight"
    torch.testing.assert_close(saved(captured, weights), saved(eager, weights), atol=0.02, rtol=0)
    assert "(now)" in captured.info["eager_because"]["everything"]


def test_state_that_a_resume_would_lose_is_refused(cli):
    run = rlexp.train("experiment=smoke algo.agent=cli.variants:WithTorchOptimiser steps=110")
    assert "self.adam" in cli(f"resume {run.path} steps=120 --import cli.variants", expect=2).err
    assert rlexp.load(run.path).info == run.info


@pytest.mark.parametrize("agent", ["PlainPython", "Switching"])
def test_python_values_and_generators_resume_exactly(cli, agent):
    line = f"train experiment=smoke algo.agent=cli.variants:{agent}"
    cli(f"{line} steps=300 hydra.run.dir=whole")
    cli(f"{line} steps=210 hydra.run.dir=cut")
    cli("resume cut steps=211 --import cli.variants")
    cli("resume cut steps=300 --import cli.variants")
    assert_same_run("whole", "cut")


def test_a_python_value_that_no_checkpoint_holds_is_refused_by_name(cli, monkeypatch):
    run = rlexp.train("experiment=smoke algo.agent=cli.variants:Hoarding steps=110")
    resume = f"resume {run.path} steps=120 --import cli.variants"
    assert 'transient = ("ends",)' in cli(resume, expect=2).err
    assert rlexp.load(run.path).info == run.info
    monkeypatch.setattr("cli.variants.Hoarding.transient", ("ends",), raising=False)
    assert "Finished 120 steps" in cli(resume).out


def test_a_torso_keeps_its_structure_and_cannot_change_the_buffer():
    run = rlexp.train("experiment=smoke algo.noisy=true network.torso=cli.variants:InPlace")
    assert torch.equal(
        saved(run, "buffer.observations.after")[0], saved(run, "buffer.observations.before")[1]
    )
    torso = run.policy.agent.online[0].features.torso
    assert torso.first.weight is torso.second.weight
    assert torso.first.bias is None
    assert not torso.frozen.weight.requires_grad


def test_a_run_without_an_update_says_so(cli):
    printed = cli("train -m steps=40,600 eval.episodes=0 workers=1 hydra.sweep.dir=s").err
    assert printed.count("before the first update") == 1
    assert [rlexp.load(Path("s", f"steps={n}")).info["updated"] for n in (40, 600)] == [False, True]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("algo.name=ppo", "Write algo=ppo"),
        ("env.name=pendulum", "Write env=pendulum"),
        ("algo=ppo network.torso=cli.variants:InPlace algo.critic_hidden=[7]", "takes `hidden`"),
        ("algo=ddpg env=pendulum algo.target_noise_clip=0.1", "algo.target_noise above 0"),
        ("algo=reinforce eval.bias_episodes=3", "a critic"),
        ("eval.max_steps=10", "without a time limit"),
        ("env=acrobot env.twin=true", "CartPole or Pendulum"),
        ("algo.agent=rlexp.algos.base.off_policy:OffPolicy", "has to define"),
        ("network.hidden=[1e12]", "16384"),
    ],
)
def test_refusals(typed, message):
    with pytest.raises(rlexp.UserError, match=message):
        rlexp.train(typed)
