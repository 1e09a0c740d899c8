"""Sweeps through Hydra's other launchers."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from cli.harness import (
    REPO,
    SMOKE,
    assert_same_run,
    config,
    info,
    jobs,
    saved_step,
    started,
    wait_until,
)

import rlexp
from rlexp.core.machine import usable_cores

pytestmark = pytest.mark.posix("submitit and SLURM work by signals")


def test_submitit_gives_the_same_run_and_can_continue_it(cli):
    cli(f"{SMOKE} -m steps=250 'hydra.sweep.dir=a sweep' seed=1")
    cli("resume 'a sweep' steps=400 hydra/launcher=submitit_local")
    cli(f"{SMOKE} seed=1 hydra.run.dir=alone")
    assert_same_run("alone", "a sweep/run")
    assert list(Path("a sweep/.submitit").glob("*/*_result.pkl"))


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["submitit_local", "joblib hydra.launcher.n_jobs=2"])
def test_other_launchers_run_a_users_code(cli, launcher):
    if "joblib" in launcher:
        pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    shutil.copytree(REPO / "examples", ".", dirs_exist_ok=True)
    line = f"{SMOKE} -m env=corridor algo=mellow seed=0,1"
    cli(f"{line} hydra.sweep.dir=local")
    line += f" hydra.sweep.dir=other hydra/launcher={launcher}"
    subprocess.run([sys.executable, "-m", "rlexp", *line.split()], check=True)
    for name in jobs("local"):
        assert_same_run(f"local/{name}", f"other/{name}")


@pytest.fixture
def slurm(monkeypatch):
    if not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("needs slurmctld, slurmd and munge")
    script = REPO / "scripts/slurm.sh"
    _, setting = shlex.split(subprocess.check_output([script, "start"], text=True))
    monkeypatch.setenv(*setting.split("=", 1))
    yield
    subprocess.run([script, "stop"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["scontrol requeue", "scancel --signal USR2"])
def test_a_requeued_slurm_job_ends_as_a_local_one(cli, slurm, command):
    """The second is what SLURM sends before a job's time is up."""
    line = f"{SMOKE} -m seed=0,1 steps=60000 eval.every=10000"
    cli(f"{line} hydra.sweep.dir=local")
    episodes = Path("slurm/seed=0/episodes.csv")
    with started(f"{line} hydra.sweep.dir=slurm hydra/launcher=submitit_slurm") as process:
        wait_until(lambda: episodes.exists() and episodes.stat().st_size > 500, seconds=120)
        (job,) = (path.name for path in Path("slurm/.submitit").glob("*_0"))
        subprocess.run([*command.split(), job], check=True)
        wait_until(lambda: info("slurm/seed=0")["status"] == "interrupted")
        assert 0 < saved_step("slurm/seed=0") < 60_000
        process.join(240)
    assert process.exitcode == 0
    assert "Restarts=1" in subprocess.check_output(["scontrol", "show", "job", job], text=True)
    for name in jobs("local"):
        assert_same_run(f"local/{name}", f"slurm/{name}")


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_slurm_takes_a_sweep_that_asks_for_a_gpu_and_the_node_says_why_it_fails(cli, slurm):
    line = f"{SMOKE} -m device=cuda,cpu hydra/launcher=submitit_slurm hydra.sweep.dir=s"
    assert "device=cuda: failed. On the node" in cli(line, expect=1).err
    assert "no CUDA GPU" in info("s/device=cuda")["error"]
    assert info("s/device=cpu")["status"] == "finished"


@pytest.mark.slow
def test_a_slurm_job_on_images_uses_the_cores_that_it_was_given(cli, slurm):
    line = f"{SMOKE} -m env=atari steps=5 eval.episodes=0 device=cpu hydra/launcher=submitit_slurm"
    line += " device.capture=false"  # native code counts them only as the run starts
    for cores in (1, 2):
        cli(f"{line} hydra.launcher.cpus_per_task={cores} hydra.sweep.dir={cores}")
        assert config(f"{cores}/run")["device"]["threads"] == min(cores, usable_cores())


@pytest.mark.slow
def test_slurm_finds_the_same_winner_for_a_class_from_a_cell(cli, slurm, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", cells := type(sys)("__main__"))
    exec("from rlexp.algos import DQN\nclass Mine(DQN): ...", vars(cells))
    asked = {"experiment": "smoke", "algo": cells.Mine, "trials": 2, "tune.seeds": [1, 2]}
    asked |= {"seed": [0, 1], "tune.presets": False}
    here, there = rlexp.tune(asked), rlexp.tune(asked | {"hydra/launcher": "submitit_slurm"})
    assert here.trials.equals(there.trials) and list(there.path.glob(".submitit/*"))
    assert_same_run(here[1].path, there[1].path)
