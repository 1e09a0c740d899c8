"""Users' own code gives the right numbers, or a message."""

import json
import sys
from pathlib import Path

import pytest
import torch
from cli.harness import info

import rlexp
from rlexp.runs.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("cli")
EDITED = """
from knob import FACTOR
from rlexp.algos import DQN

class Edited(DQN):
    def next_value(self, next_obs):
        return FACTOR * super().next_value(next_obs)
"""


def saved(run, name):
    return Checkpoint(run.path / "checkpoint").small[f"agent.{name}"]


def test_a_value_that_no_checkpoint_holds_is_refused_by_name(cli, monkeypatch):
    run = rlexp.train("experiment=smoke algo.agent=variants.agents:InAnIterator steps=110")
    resume = f"resume {run.path.as_posix()} steps=120 --import variants.agents"
    assert 'transient = ("numbers",)' in cli(resume, expect=2).err
    assert rlexp.load(run.path).info == run.info
    assert run.policy.evaluate(1)["returns"]  # acting doesn't need it
    monkeypatch.setattr("variants.agents.InAnIterator.transient", ("numbers",), raising=False)
    assert "Finished 120 steps" in cli(resume).out


def test_a_policy_that_would_lack_a_part_is_refused(cli):
    run = rlexp.train("experiment=smoke algo.agent=variants.agents:LateForwardHook steps=40")
    assert (
        "_forward_hooks"
        in cli(f"eval {run.path.as_posix()} --import variants.agents", expect=2).err
    )


@pytest.mark.parametrize("agent", ["TwoOptimisers", "AssignsData", "NewOptimiser"])
def test_a_change_that_means_nothing_in_torch_changes_nothing(agent):
    typed = "experiment=smoke steps=200 device.capture=false"
    plain, changed = rlexp.train(typed), rlexp.train(f"{typed} algo.agent=cli.variants:{agent}")
    assert changed.q_values.equals(plain.q_values)


@pytest.mark.parametrize("agent", ["InATensor", "InADict", "InTheBuffer"])
def test_a_saved_policy_is_all_of_the_policy(cli, agent):
    run = rlexp.train(
        f"algo.agent=cli.variants:{agent} env=gym env.id=cli.scripted:Doors-v0 steps=60 "
        "algo.learning_starts=0 eval.every=30 eval.episodes=1"
    )
    assert run.eval.return_mean.tolist() == [3, 3]
    unscored = run.info | {"final": {}}  # so that the best is the one that was kept on the way
    (run.path / "run.json").write_text(json.dumps(unscored), encoding="utf-8")
    for best, step in ((False, 60), (True, 30)):
        result = run.load_policy(best).evaluate(1)
        assert (result["return_mean"], result["step"]) == (3, step)


def test_each_player_has_a_carry_of_its_own_which_reaches_the_buffer(cli):
    line = "algo.agent=cli.variants:CountsItsSteps env=gym env.id=cli.scripted:Doors-v0 steps=14"
    run = rlexp.train(f"{line} env.num_envs=2 eval.every=4 eval.episodes=2")
    assert run.info["eager_because"] == {}
    assert {*run.eval.return_mean, *run.episodes["return"]} == {3}
    assert saved(run, "buffer.extras.time")[:14:2].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert saved(run, "buffer.extras.next_time")[:14:2].tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert [run.policy(0), run.policy(0), run.policy.reset(), run.policy(0)] == [0, 1, None, 0]
    cli(f"resume {run.path.as_posix()} steps=24 --import cli.variants --import cli.scripted")
    assert set(rlexp.load(run.path).episodes["return"]) == {3}


def test_what_a_policy_drew_as_it_was_built_is_saved_with_it():
    run = rlexp.train("experiment=smoke algo.agent=cli.variants:Projected steps=5")
    first, second = (run.load_policy().agent.projection.tolist() for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("algo=rainbow algo.agent=cli.variants:OwnUpdate", "prioritised"),
        ("algo=clipped_double_dqn algo.agent=cli.variants:OwnLosses", "clipped"),
        ("algo=ppo algo.agent=cli.variants:OwnObjective algo.clip=0.1", "clip"),
    ],
)
def test_a_setting_that_a_variant_cuts_off_is_refused(cli, typed, key):
    assert f"algo.{key} has no effect" in cli(f"train {typed} --cfg job", expect=2).err


def test_variants_that_leave_a_setting_in_force():
    rlexp.train("experiment=smoke steps=101 algo.agent=cli.variants:OwnBatch algo.prioritised=true")
    run = rlexp.train("algo=ppo algo.agent=cli.variants:Occasional steps=100 algo.rollout_steps=64")
    assert run.policy.agent.times == 10
    run = rlexp.train(
        "experiment=smoke algo=td3 env=pendulum algo.agent=cli.variants:TwoCriticSteps steps=107"
    )
    assert saved(run, "actor_optimiser.steps") == 4  # for 8 updates


def test_an_edit_that_python_hasnt_loaded_is_pointed_out(cli):
    line = "train algo.agent=stale:Stale --cfg job"
    for value, is_stale in ((1, False), (2, True)):
        source = f"from rlexp.algos import DQN\nclass Stale(DQN):\n    k = {value}\n"
        Path("stale.py").write_text(source, encoding="utf-8")
        assert ("importlib.reload(stale)" in cli(line).err) == is_stale


def test_the_fingerprint_follows_entry_points_and_imports_inside_functions(cli):
    files = {
        "registers": "import gymnasium as gym\ngym.register('Far-v0', entry_point='far:Far')",
        "far": "from cli.scripted import Doors as Far\ndef later():\n    import further",
        "further": "",
    }
    for name, source in files.items():
        Path(f"{name}.py").write_text(source, encoding="utf-8")
    run = rlexp.train("env.id=registers:Far-v0 steps=3 eval.episodes=0")
    assert run.info["code"].keys() >= files.keys()


def test_a_column_that_is_no_longer_logged_stays_empty(cli, monkeypatch):
    run = rlexp.train("experiment=smoke algo.agent=cli.variants:NewOptimiser steps=210")
    monkeypatch.setattr("cli.variants.NewOptimiser.logged", ("epsilon",))
    monkeypatch.setattr("cli.variants.NewOptimiser.descend", lambda self, _: self.log(epsilon=7))
    cli(f"resume {run.path.as_posix()} steps=400 --import cli.variants")
    last = rlexp.load(run.path).train.iloc[-1]
    assert last.isna().tolist() == [False, True, False] and last.epsilon == 7


def test_a_presets_init_leaves_a_users_torso_as_it_made_itself():
    run = rlexp.train("experiment=smoke algo=ppo env=acrobot network.torso=cli.variants:Pretrained")
    assert run.config["network"]["init"] == "orthogonal"
    assert (saved(run, "actor.features.torso.encoder.weight") == 0.5).all()
    assert saved(run, "actor.features.torso.norm.num_batches_tracked") == 0  # it chose eval mode


@pytest.mark.parametrize("typed", ["algo=reinforce", "algo=ppo algo.batch_size=7 algo.epochs=1"])
def test_padding_never_reaches_a_users_statistics(typed):
    run = rlexp.train(f"{typed} network.torso=cli.variants:CountsRows episodes=4 eval.episodes=0")
    assert saved(run, "actor.features.torso.rows") == run.info["steps"]


def test_a_torso_that_cant_tell_keeps_its_padding_and_its_speed():
    run = rlexp.train(
        "algo=reinforce network.torso=variants.torsos:Plain episodes=12 eval.episodes=0"
    )
    assert run.info["eager_because"] == {} and run.episodes.length.nunique() > 6


def test_an_edit_is_recorded_and_named_by_a_resume(cli, monkeypatch):
    def write(factor, comment=""):
        Path("knob.py").write_text(f"FACTOR = {factor}{comment}\n", encoding="utf-8")
        for name in ("knob", "edited"):
            monkeypatch.delitem(sys.modules, name, raising=False)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("edited.py").write_text(EDITED, encoding="utf-8")
    line = "train experiment=smoke steps=5 eval.episodes=0 algo.agent=edited:Edited hydra.run.dir"
    for folder, version in (("a", [1]), ("b", [1, "  # only a comment"]), ("c", [2])):
        write(*version)
        cli(f"{line}={folder}")
    a, b, c = (info(folder)["code"] for folder in "abc")
    assert a == b and a["edited"] == c["edited"] and a["knob"] != c["knob"]
    assert Path("a/source", f"knob.{a['knob']}.txt").read_text(encoding="utf-8") == "FACTOR = 1\n"

    said = cli("resume a steps=9 --import edited").err
    assert "knob has changed" in said and "-FACTOR = 1\n  +FACTOR = 2" in said
    assert info("a")["code"] == a | {"knob": f"{a['knob']}+{c['knob']}"}
    assert "has changed" not in cli("resume a steps=12 --import edited").err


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
        ("env.id=Blackjack-v1 env.twin=true", "an env that has a twin"),
        ("algo.agent=rlexp.algos.base.off_policy:OffPolicy", "has to define"),
        ("network.hidden=[1e12]", "16384"),
    ],
)
def test_refusals(typed, message):
    with pytest.raises(rlexp.UserError, match=message):
        rlexp.train(typed)
