"""Sweeps and runs among other processes."""

import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from cli.harness import (
    SMOKE,
    assert_same_run,
    info,
    interrupt,
    jobs,
    saved_step,
    started,
    wait_until,
)

from rlexp.launch import pool
from rlexp.runs.folder import find_runs
from rlexp.training.loop import Trainer

SLOW_TORCH = """
import os, time
os.mkdir("importing")
while os.path.exists("importing"):
    time.sleep(0.01)
time.sleep(0.3)
os._exit(0)
"""
COUNTING = """
from rlexp.algos.dqn import DQN
built = []
class Counting(DQN):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        built.append(1)
        with open("counts", "a") as file:
            print(len(built), file=file)
"""


def test_an_interrupted_sweep_loses_nothing(cli, capfd):
    """No checkpoint is due, so the only ones are those that Ctrl-C asks for."""
    with started(f"{SMOKE} -m steps=1e9 seed=0,1,2 workers=2 hydra.sweep.dir=s") as process:
        tables = [Path(f"s/seed={seed}/episodes.csv") for seed in (0, 1)]
        wait_until(lambda: all(path.exists() and path.stat().st_size > 200 for path in tables))
        interrupt(process)
        process.join(180)
    assert process.exitcode == 130
    error = capfd.readouterr().err
    assert error.splitlines()[-1] == "Continue with: rlexp resume s" and "Traceback" not in error
    for path in tables:
        assert saved_step(path.parent) >= pd.read_csv(path).step.max()
    steps = saved_step("s/seed=1") + 100
    cli(f"resume s/seed=1 steps={steps}")
    cli("train --config s/seed=1/config.yaml hydra.run.dir=whole")
    assert_same_run("s/seed=1", "whole")


def spawn_workers_with_a_slow_torch():
    Path("slow").mkdir()
    Path("slow/torch.py").write_text(SLOW_TORCH)
    sys.path.insert(0, str(Path("slow").resolve()))
    pool._start_method = lambda jobs: "spawn"


def test_ctrl_c_while_a_worker_is_still_importing(cli, capfd):
    with started(f"{SMOKE} -m hydra.sweep.dir=s", spawn_workers_with_a_slow_torch) as process:
        wait_until(Path("importing").exists)
        interrupt(process)
        Path("importing").rmdir()
        process.join(180)
    assert process.exitcode == 130 and "Traceback" not in capfd.readouterr().err
    assert find_runs(Path("s"))[0].info()["status"] == "unstarted"


def test_what_a_users_module_remembers_stays_out_of_the_next_job(cli):
    Path("counting.py").write_text(COUNTING)
    cli(f"{SMOKE} -m algo.agent=counting:Counting steps=5 seed=0,1 workers=1 hydra.sweep.dir=s")
    *_, first, second = Path("counts").read_text().split()
    assert first == second and len(jobs("s")) == 2


@pytest.mark.parametrize("hidden", ["[8]", "[600,600]"], ids=["one file", "blocks"])
def test_a_run_survives_a_reader_that_never_lets_go(cli, monkeypatch, hidden):
    line = f"{SMOKE} steps=130 network.hidden={hidden} checkpoint.every=30"
    cli(f"{line} hydra.run.dir=whole")
    save = Trainer.save
    with ExitStack() as reader:

        def save_then_open_everything(trainer):
            save(trainer)
            for path in Path("read").rglob("*"):
                if path.is_file() and trainer.progress.step <= 60 and path.suffix != ".next":
                    reader.enter_context(path.open("rb"))

        monkeypatch.setattr(Trainer, "save", save_then_open_everything)
        cli(f"{line} hydra.run.dir=read")
        assert info("read")["status"] == "finished"
        assert_same_run("whole", "read")
