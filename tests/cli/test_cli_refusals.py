"""Bad input gets a line or two with the cause and the fix, and leaves nothing behind."""

from pathlib import Path

import pytest
import torch
from cli.harness import SCRIPTED, SMOKE

BOX = f"{SCRIPTED} env.kwargs.dimensions"
OF_ANY_RUN = {
    "algo.gama=0.9": "no setting algo.gama. Did you mean algo.gamma?",
    "sed=1": "no setting sed. Did you mean seed?",
    "lr=0.1": "no setting lr. Did you mean algo.lr?",
    "eval.episode=1": "no setting eval.episode. Did you mean eval.episodes?",
    "algo=duble_dqn": "no algo duble_dqn. Did you mean double_dqn?",
    "env=pendulm": "no env pendulm. Did you mean pendulum?",
    "env=CartPole-v1": "env=gym env.id=CartPole-v1",
    "env=gym env.id=CartPol-v1": "Did you mean CartPole-v1?",
    "env=gym": "Add env.id=",
    "env=pendulum env.id=Taxi-v3": "Add env=gym",
    "env=gym env.id=nowhere:Env-v0": "Can't import nowhere",
    "env=null": "no env null",
    "~algo": "no algo null",
    "algo.gamma=1.5": "algo.gamma=1.5 won't do: it should be less than or equal to 1",
    "steps=1.5": "steps=1.5 won't do: it should be a valid integer",
    "eval.every=0": "For no evaluation, set eval.episodes=0",
    "steps=0": "steps=0 won't do",
    "steps=": "steps= won't do",
    "steps=10 episodes=10": "either steps or episodes",
    "algo.lr=nan": "algo.lr=nan won't do",
    "algo.lr=${nothing}": "nothing",
    "algo.presets=3": "algo.presets",
    "network.hidden=[64,": "Can't read",
    "device=gpu": "Choose from: auto, cpu, cuda",
    "preset.name=tund": "Did you mean tuned?",
    "where_used=3": "where_used.NAME=VALUE",
    "eval=3": "eval.NAME=VALUE",
    "steps 100": "key=value",
    "algo=td3": "needs continuous actions, and these are discrete. Use algo=dqn",
    "env=pendulum env.n_actions=null": "Set env.n_actions=11",
    "env=pendulum env.n_actions=1": "env.n_actions=1 won't do",
    "env.n_actions=5": "env.n_actions has no effect",
    "algo.priority_exponent=0.6": "it needs algo.prioritised=true",
    "network=nature_cnn": "Use network=mlp",
    "algo=ppo preset=textbook env=acrobot": "Use preset=tuned",
    f"{BOX}=17 env.n_actions=11": "505,447,028,499,293,771 actions",
    f"{BOX}=1 env.kwargs.bound=inf algo=sac": "needs bounded actions",
    f"{BOX}=1 env.kwargs.bound=3.4028234e38 algo=td3": "needs bounded actions",
    "env=minatar algo.buffer_size=2e9": "GB and this machine has",
    "hydra.nothing=1": "hydra.nothing",
}
OF_A_SINGLE_RUN = {
    "seed=0,1": "Add -m",
    "workers=2": "Add -m",
    "hydra/launcher=submitit_local": "Add -m",
    "hydra.sweep.dir=x": "Use hydra.run.dir",
    "--config-dir nowhere": "no folder",
    "--config nothing.yaml": "Can't read nothing.yaml",
}
OF_A_SWEEP = {
    "algo.gamma=0.9,1.5": "(In the job algo.gamma=1.5.)",
    "algo=dqn,td3 hydra.sweep.dir=a/b/c": "(In the job algo=td3.)",
    "algo=dqn,pppo": "Did you mean ppo?",
    "seed=range(0)": "no jobs",
    "seed=range(1000000000)": "more than 10,000 jobs",
    "algo.lr=interval(0,1)": "INTERVAL",
    "seed=0,1 workers=0": "workers=0 won't do",
    "seed=0,1 report.baselin=dqn": "Did you mean report.baseline?",
    "seed=0,1 hydra.run.dir=x": "Use hydra.sweep.dir",
    "seed=0,1 hydra/launcher=submitit_slrum": "Did you mean submitit_slurm?",
    "seed=0,1 hydra.sweep.subdir=x": "puts two jobs in x",
    "seed=0,1 --cfg job": "--cfg shows one run",
}


def assert_refused(cli, line, words):
    error = cli(line, expect=2).err
    assert words in error
    assert len(error.splitlines()) <= 2 and len(error) < 400
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("typed", "words"), (OF_ANY_RUN | OF_A_SINGLE_RUN).items())
def test_a_run_is_refused(cli, typed, words):
    assert_refused(cli, f"{SMOKE} {typed}", words)


@pytest.mark.parametrize(("typed", "words"), OF_A_SWEEP.items())
def test_a_sweep_is_refused(cli, typed, words):
    assert_refused(cli, f"{SMOKE} -m {typed}", words)


@pytest.mark.parametrize("typed", ["algo.gama=0.9", "env=gym env.id=CartPol-v1", "steps=1.5"])
def test_a_sweep_is_refused_as_a_run_is(cli, typed):
    assert_refused(cli, f"{SMOKE} -m seed=0,1 {typed}", OF_ANY_RUN[typed])


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu(cli):
    assert_refused(cli, f"{SMOKE} device=cuda", "no CUDA GPU here. Use device=cpu")


@pytest.mark.parametrize(
    ("typed", "extra"),
    [("env=atari", "atari"), ("env=lunarlander", "box2d"), ("tensorboard=true", "tensorboard")],
)
def test_a_missing_extra_gives_the_install_command(cli, monkeypatch, typed, extra):
    monkeypatch.setattr("rlexp.errors.find_spec", lambda name: None)
    assert_refused(cli, f"{SMOKE} {typed}", f'pip install ".[{extra}]"')


@pytest.mark.parametrize("command", ["resume", "eval"])
def test_a_folder_that_is_no_run(cli, command):
    assert_refused(cli, f"{command} nowhere", "no folder nowhere")
    assert_refused(cli, f"{command} .", "holds no run")


def test_a_folder_in_use_is_left_alone(cli):
    Path("taken").mkdir()
    Path("taken/notes.txt").write_text("mine")
    assert "isn't empty" in cli(f"{SMOKE} hydra.run.dir=taken", expect=2).err
    assert "isn't empty" in cli(f"{SMOKE} -m seed=0,1 hydra.sweep.dir=taken", expect=2).err
    assert [path.name for path in Path("taken").iterdir()] == ["notes.txt"]


def test_a_refused_sweep_keeps_an_empty_folder_that_was_there(cli):
    Path("mine").mkdir()
    cli(f"{SMOKE} -m algo.gamma=0.9,1.5 hydra.sweep.dir=mine", expect=2)
    assert list(Path("mine").iterdir()) == []
