"""Slow envs in several processes."""

import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest
from loky.backend import get_context
from probes import algo, table, train

from rlexp.envs.parallel import ParallelEnvs
from rlexp.envs.settings import EnvSettings
from rlexp.envs.trial import try_out
from rlexp.errors import RunFailed, UserError
from rlexp.launch.env_processes import env_processes

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
PPO = algo("ppo", rollout_steps=8, batch_size=20, epochs=1)


@pytest.fixture(autouse=True)
def _cases(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("slow_cases.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])


def played(folder, processes, steps, **env):
    env = {"id": "slow_cases:Levels", "num_envs": 5, "masks": True} | env
    return train(folder, PPO, env, steps, device={"capture": False, "env_processes": processes})


def test_the_numbers_dont_depend_on_the_count_even_across_a_resume(tmp_path):
    whole = played(tmp_path / "whole", 1, 200)
    played(tmp_path / "parts", 3, 115)
    parts = played(tmp_path / "parts", 2, 200)
    assert type(parts.envs) is ParallelEnvs and not parts.progress.inexact_because
    assert table(parts, "episodes").tolist() == table(whole, "episodes").tolist()
    assert parts.envs.obs.equal(whole.envs.obs)
    assert not any(psutil.pid_exists(process.pid) for process in parts.envs.processes)


@pytest.mark.parametrize(
    ("fault", "kind", "cause"),
    [("raise", KeyError, "no such part"), ("exit", RunFailed, "process that steps the envs died")],
)
def test_a_failure_in_another_process_is_reported(tmp_path, fault, kind, cause):
    with pytest.raises(kind, match=cause):
        kwargs = {"fault": fault, "home": os.getpid()}
        played(tmp_path / "a", 2, 200, id="slow_cases:FailsElsewhere", kwargs=kwargs)


def processes_for(name, asked="auto"):
    env = EnvSettings(id=f"slow_cases:{name}", masks=True, twin=False, num_envs=3)
    return env_processes(asked, env, try_out(env, True), cores=8)


def test_a_slow_env_gets_a_process_for_each_copy():
    assert processes_for("Sleeps") == 3


@pytest.mark.parametrize("name", ["DrawsFromNumPy", "SharesASimulator", "CountsInItsClass"])
def test_only_envs_that_keep_to_themselves_may_be_parted(name):
    assert processes_for("Levels", 2) == 2
    with pytest.raises(UserError, match="has to be 1"):
        processes_for(name, 2)


@pytest.mark.slow
def test_processes_that_arent_forked_play_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("rlexp.envs.parallel._context", lambda: get_context("loky"))
    alone, shared = (played(tmp_path / str(count), count, 80) for count in (1, 2))
    assert table(shared, "episodes").tolist() == table(alone, "episodes").tolist()
