"""`rlexp train`, from what people type to the run folder."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import yaml
from cli.harness import SMOKE, assert_same_run, config, info, tables

from rlexp.runs.folder import new_folder

EXPERIMENT = """\
# @package _global_
# Café: a short run
defaults:
  - override /algo: double_dqn
steps: 123
algo:
  lr: 3e-4
"""


def shown(cli, typed):
    return yaml.safe_load(cli(f"train --cfg job {typed}").out)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_a_new_process_with_no_display_writes_the_whole_folder(tmp_path):
    env = {k: v for k, v in os.environ.items() if k != "DISPLAY"} | {"MPLBACKEND": "QtAgg"}
    command = [sys.executable, "-m", "rlexp", *SMOKE.split(), "algo=double_dqn", "env=pendulum"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (run,) = (tmp_path / "outputs").iterdir()
    assert run.name in done.stdout and "100%" in done.stderr and "%|" not in done.stdout
    assert {path.name for path in run.glob("[a-z]*")} == {
        *("config.yaml", "run.json", "job.json", "checkpoint", "returns.png", "q_values.png"),
        *("episodes.csv", "q_values.csv", "eval.csv", "train.csv"),
    }
    expected = {"format": 2, "status": "finished", "steps": 400, "executor": "native"}
    assert expected.items() <= info(run).items()
    assert pd.read_csv(run / "episodes.csv").step.tolist() == [200, 400]
    assert pd.read_csv(run / "eval.csv").step.tolist() == [200, 400]
    assert pd.read_csv(run / "q_values.csv").step.tolist() == list(range(1, 401))


def test_a_new_process_collects_the_garbage_of_an_env(tmp_path):
    typed = f"{SMOKE} env=gym env.id=cli.scripted:Littering-v0 steps=3000 hydra.run.dir={tmp_path}"
    command = [sys.executable, "-m", "rlexp", *typed.split()]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    assert pd.read_csv(tmp_path / "episodes.csv")["return"].max() < 1000


@pytest.mark.parametrize("typed", [["--help"], ["train", "--help"]])
def test_help_imports_no_torch(typed):
    command = [sys.executable, "-X", "importtime", "-m", "rlexp", *typed]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "algo=double_dqn" in done.stdout
    assert "argparse" in done.stderr and "torch" not in done.stderr


@pytest.mark.parametrize("typed", ["algo=dqn", "algo=ppo env=acrobot env.max_episode_steps=50"])
def test_a_seed_fixes_training_however_often_it_is_evaluated(cli, typed):
    for name, extra in {"a": "", "b": "", "often": "eval.every=70", "other": "seed=1"}.items():
        cli(f"{SMOKE} {typed} {extra} hydra.run.dir={name}")
    assert_same_run("a", "b")
    usual, often = tables("a"), tables("often")
    assert often.pop("eval.csv").count(b"\n") > usual.pop("eval.csv").count(b"\n")
    assert often == usual
    assert tables("other")["train.csv"] != usual["train.csv"]


def test_a_runs_config_repeats_it(cli):
    cli(f"{SMOKE} algo=double_dqn env=pendulum seed=3 algo.lr=0.004 hydra.run.dir=a")
    cli("train --config a/config.yaml hydra.run.dir=b")
    assert_same_run("a", "b")
    assert config("a") == config("b")
    assert shown(cli, "--config a/config.yaml seed=4") == config("a") | {"seed": 4}
    assert "fixes the groups" in cli("train --config a/config.yaml algo=ppo", expect=2).err


@pytest.mark.parametrize(
    ("typed", "key", "value"),
    [
        ("steps=1e5", "steps", 100_000),
        ("steps=100_000", "steps", 100_000),
        ("steps=7", "episodes", None),
        ("experiment=smoke episodes=7", "steps", None),
        ("seed=1 seed=2", "seed", 2),
        ("+algo.lr=1e-4", "algo.lr", 1e-4),
        ("env=pendulum env.kwargs.g=9.8", "env.kwargs.g", 9.8),
        ("network.hidden=[32,16]", "network.hidden", [32, 16]),
        ("experiment=smoke env.id=Acrobot-v1", "env.name", "gym"),
        ("network.hidden=32", "network.hidden", [32]),
        ("label=实验一", "label", "实验一"),
        ("label=2", "label", "2"),
        ("steps=1000 eval.every=10%", "eval.every", 100),
        ("algo.lr=0.01 algo.adam_eps=${algo.lr}", "algo.adam_eps", 0.01),
        ("", "algo.batch_size", 64),  # the preset, then an experiment, then what is typed
        ("experiment=smoke", "algo.batch_size", 32),
        ("algo.batch_size=8 experiment=smoke", "algo.batch_size", 8),
    ],
)
def test_what_people_type(cli, typed, key, value):
    found = shown(cli, typed)
    for part in key.split("."):
        found = found[part]
    assert found == value and type(found) is type(value)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("name", ["my runs/one (1)", "实验/第一次", "a,b=c"])
def test_any_folder_name(cli, name):
    cli(f"{SMOKE} steps=50 'hydra.run.dir={name}'")
    assert info(name)["status"] == "finished"


def test_runs_of_the_same_second_get_a_folder_each(cli):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(new_folder, [Path("now")] * 8, [True] * 8))) == 8
    for _ in range(2):
        cli(f"{SMOKE} steps=5 hydra.run.dir=outputs/${{now:same}}")
    assert sorted(path.name for path in Path("outputs").iterdir()) == ["same", "same_2"]


@pytest.mark.parametrize(
    "content",
    [
        EXPERIMENT,
        EXPERIMENT.replace("\n", "\r\n").encode("utf-8-sig"),  # Notepad
        EXPERIMENT.partition("\n")[2],
    ],
    ids=["plain", "windows", "no header"],
)
def test_a_users_experiment(cli, content):
    write("elsewhere/experiment/mine.yaml", content)
    found = shown(cli, "--config-dir elsewhere experiment=mine")
    assert (found["steps"], found["algo"]["lr"], found["algo"]["double"]) == (123, 3e-4, True)


@pytest.mark.parametrize("name", ["experiment/mine.yaml", "preset/textbook/dqn.yaml"])
@pytest.mark.parametrize(
    ("content", "words"),
    [(EXPERIMENT.encode("utf-16"), "Save it as UTF-8"), ("a:\n\tb: 1", "line 2"), ("- 1", "keys")],
    ids=["utf-16", "tab", "list"],
)
def test_unreadable_yaml_is_named(cli, name, content, words):
    write("conf/experiment/mine.yaml", EXPERIMENT)
    write(f"conf/{name}", content)
    error = cli("train experiment=mine", expect=2).err
    assert str(Path(name)) in error and words in error and error.count("\n") == 1


def test_an_evaluation_that_never_ends_is_capped(cli):
    out = cli(f"{SMOKE} env=gym env.id=cli.scripted:Endless-v0 steps=50 eval.max_steps=40").out
    assert "1 evaluation episodes never ended" in out
