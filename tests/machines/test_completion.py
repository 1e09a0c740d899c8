"""Tab."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("tr", ["train"]),
        ("train --mul", ["--multirun"]),
        ("train al", ["algo="]),
        ("train algo=d", ["algo=ddpg", "algo=double_dqn", "algo=dqn", "algo=dueling_dqn"]),
        ("train -m algo=dqn,p", ["algo=dqn,ppo", "algo=dqn,pqn"]),
        ("train --config-dir mine env=ma", ["env=maze"]),
        ("train hydra.searchpath=[mine] env=ma", ["env=maze"]),
        ("train algo=ppo seed=0,1 algo.epo", ["algo.epochs="]),
        ("train algo=dqn algo.epo", []),
        ("train env=acrobot env.id=", ["env.id='Acrobot-v1'"]),
        ("train ste", ["steps="]),
        ("train hydra/la", ["hydra/launcher="]),
        ("train hydra/launcher=ba", ["hydra/launcher=basic"]),
        ("train hydra.run.", ["hydra.run.dir="]),
        ("train hydra.run.dir=./mi", ["hydra.run.dir=./mine/"]),
        ("resume mi", ["mine/"]),
        ("train algo=nothing algo.", []),
    ],
)
def test_what_is_offered(cli, monkeypatch, line, offers):
    Path("mine/env").mkdir(parents=True)
    Path("mine/env/maze.yaml").touch()
    monkeypatch.setenv("COMP_LINE", f"rlexp {line}")
    assert cli("-sc query=bash").out.split() == offers


@pytest.mark.posix("bash")
def test_bash_installs_it_and_asks_rlexp():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if not shutil.which("rlexp", path=path):
        pytest.skip("needs the rlexp command")
    script = """
    eval "$(rlexp -sc install=bash)"; complete -p rlexp
    COMP_LINE="rlexp train env=pen" COMP_CWORD=2 hydra_bash_completion; echo "${COMPREPLY[@]}"
    """
    printed = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert printed.endswith(b"hydra_bash_completion rlexp\nenv=pendulum\n")
