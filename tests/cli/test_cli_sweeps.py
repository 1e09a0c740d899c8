"""`rlexp train -m`, and `rlexp resume` on its folder."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from cli.harness import REPO, SCRIPTED, SMOKE, TRUST, assert_same_run, config, files, info, jobs

import rlexp
from rlexp.config.schema import RunConfig
from rlexp.launch import pool
from rlexp.launch.resolve import Checked

SWEEP = f"{SMOKE} -m hydra.sweep.dir=s"
STUDY = """\
# @package _global_
defaults: [smoke, _self_]
steps: 20
hydra:
  mode: MULTIRUN
  sweeper: {params: {seed: "range(2)"}}
cases:
  - algo=dqn label=plain
  - algo=dqn algo.lr=1e-4 'label=slow one'
  - algo=ppo episodes=2
report: {baseline: plain}
"""


def statuses():
    return [info(f"s/{name}")["status"] for name in jobs("s")]


def test_a_sweep_ends_in_a_report_and_its_runs_equal_lone_ones(cli, figures):
    out = cli(f"{SWEEP} env=pendulum env.n_actions=3,5 workers=1").out
    assert jobs("s") == ["env.n_actions=3", "env.n_actions=5"]
    assert str(Path("s/report/index.html")) in out and Path("s/report/index.html").exists()
    assert len(pd.read_csv("s/report/runs.csv")) == 2
    cli(f"{SMOKE} env=pendulum env.n_actions=5 hydra.run.dir=alone")
    assert_same_run("alone", "s/env.n_actions=5")  # its worker had run another job before
    assert config("alone") == config("s/env.n_actions=5")


def test_the_flag_may_stand_between_overrides(cli):
    cli(f"{SMOKE} algo=dqn -m seed=0,1 steps=20 'hydra.sweep.dir=我的 sweep'")
    assert [config(f"我的 sweep/{name}")["seed"] for name in jobs("我的 sweep")] == [0, 1]


def test_lists_can_be_swept(cli):
    cli(f"{SWEEP} steps=20 network.hidden=[8],[8,4]")
    assert [config(f"s/{name}")["network"]["hidden"] for name in jobs("s")] == [[8], [8, 4]]


def test_failed_jobs_are_reported_and_the_others_finish(cli):
    error = cli(f"{SWEEP} {SCRIPTED} env.kwargs.fault=raise,none,nan_reward", expect=1).err
    assert statuses() == ["failed", "finished", "failed"]
    assert "fault=raise: failed. ZeroDivisionError: the simulator broke" in error
    assert "fault=nan_reward: failed. At step 250, the env gave a reward of nan" in error
    assert error.endswith(f"rlexp resume s {TRUST}\n")


@pytest.mark.parametrize(("fault", "status"), [("die", "failed"), ("terminate", "interrupted")])
def test_a_lost_worker_costs_only_its_own_job(cli, fault, status):
    cli(f"{SWEEP} {SCRIPTED} env.kwargs.fault={fault},none workers=1", expect=1)
    assert statuses() == [status, "finished"]


def test_resume_skips_continues_and_starts(cli):
    cli(f"{SWEEP} {SCRIPTED} env.kwargs.fault=none,raise,later checkpoint.every=100", expect=1)
    finished, broken, unstarted = (Path("s", name) for name in jobs("s"))
    shutil.move(unstarted, "moved")
    unstarted.mkdir()
    shutil.copy("moved/config.yaml", unstarted)
    before = files(finished)
    Path("mended").touch()
    cli(f"resume s {TRUST} workers=1")
    assert files(finished) == before
    assert_same_run(finished, broken)
    assert_same_run(finished, unstarted)
    cli(f"resume s {TRUST} steps=450")
    assert [info(run)["steps"] for run in (finished, broken, unstarted)] == [450] * 3


def test_a_job_that_cant_be_resumed_says_why(cli):
    cli(f"{SWEEP} seed=0,1")
    Path("s/seed=0/episodes.csv").write_text("")
    assert "episodes.csv is damaged" in cli("resume s steps=450", expect=1).err
    assert info("s/seed=1")["steps"] == 450


def test_editing_yaml_doesnt_affect_a_sweep(cli):
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/mine.yaml").write_text("defaults: [dqn, _self_]\nlr: 0.005")
    cli(f"{SWEEP} {SCRIPTED} env.kwargs.fault=edit algo=mine seed=0,1 workers=1")
    assert "broken" in Path("conf/algo/mine.yaml").read_text()
    assert config("s/seed=1")["algo"]["lr"] == 0.005


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", [(label, seed) for label in ("plain", "slow one", "ppo") for seed in (0, 1)]),
        ("seed=7", [("plain", 7), ("slow one", 7), ("ppo", 7)]),
        ("algo=ppo", [("ppo", 0), ("ppo", 1)]),
        ("algo.lr=1e-4 seed=0", [("slow one", 0)]),
    ],
)
def test_an_experiments_cases(cli, typed, expected):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/study.yaml").write_text(STUDY)
    cli(f"train experiment=study hydra.sweep.dir=s steps=10 {typed}")
    configs = [config(f"s/{name}") for name in jobs("s")]
    assert [(c["label"] or c["algo"]["name"], c["seed"]) for c in configs] == expected
    assert {c["steps"] for c in configs} == {10}
    assert '"baseline": "plain"' in Path("s/sweep.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(REPO.glob("conf/experiment/*.yaml")), ids=lambda p: p.stem)
def test_every_job_of_the_shipped_experiments_is_accepted(cli, monkeypatch, path):
    def pretend(work, *_):
        return {run: {"status": "finished"} for run in work}

    monkeypatch.setattr("rlexp.launch.sweep.run_jobs", pretend)
    cli(f"train -m experiment={path.stem} seed=0 hydra.sweep.dir=s")
    assert len(jobs("s")) >= len(yaml.safe_load(path.read_bytes()).get("cases", [None]))


def test_workers_are_limited_by_memory(cli, monkeypatch):
    cli(f"{SMOKE} steps=5 hydra.run.dir=a")
    run = RunConfig.from_dict(config("a"))
    monkeypatch.setattr(pool, "usable_cores", lambda: 16)
    monkeypatch.setattr(pool, "available_memory", lambda: 10e9)
    assert pool.worker_count([Checked(run, 0)] * 50, None) == 16
    assert pool.worker_count([Checked(run, 2_600_000_000)] * 50, None) == 3


@pytest.mark.slow
def test_jobs_with_several_threads_dont_hang(cli):
    """OpenMP's threads don't survive a fork."""
    cli(f"{SWEEP} env=atari steps=120 eval.episodes=0 device.threads=2 seed=0,1")
    assert statuses() == ["finished"] * 2


def test_a_swept_run_keeps_fewer_rows_of_the_same_trace(cli):
    line = f"{SMOKE} steps=4000 algo.learning_starts=3990"
    cli(f"{line} hydra.run.dir=alone")
    cli(f"{line} -m trace_rows=null,4000 hydra.sweep.dir=s")
    whole, thinned = sorted((rlexp.load(f"s/{job}").q_values for job in jobs("s")), key=len)[::-1]
    assert whole.equals(rlexp.load("alone").q_values) and len(whole) == 4000
    assert len(thinned) == 3000 and len(thinned.merge(whole)) == 3000
