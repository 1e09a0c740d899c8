"""Ctrl-C, full disks, broken envs, rival writers and damaged or untrusted folders."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from cli.harness import (
    SCRIPTED,
    SMOKE,
    TRUST,
    WINDOWS,
    assert_same_run,
    files,
    info,
    interrupt,
    saved_step,
    started,
    wait_until,
    workers_of,
)

import rlexp
from rlexp.runs import checkpoint
from rlexp.runs.folder import RunFolder, find_runs

ENDLESS = f"{SMOKE} steps=1e9 checkpoint.every=1000"


def gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    "number",
    [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.posix("catching SIGTERM"))],
)
@pytest.mark.parametrize(
    ("typed", "run"),
    [("hydra.run.dir=a", "a"), ("-m seed=0,1,2 workers=2 hydra.sweep.dir=a", "a/seed=0")],
)
def test_a_signal_stops_everything_within_two_seconds(cli, capfd, typed, run, number):
    with started(f"{ENDLESS} {typed}") as process:
        wait_until(lambda: saved_step(run))
        workers, sent = workers_of(process), time.monotonic()
        interrupt(process, number)
        process.join(180)
        assert WINDOWS or time.monotonic() - sent < 2  # there, the key press starts a Python
    assert process.exitcode == 130 and all(map(gone, workers))
    error = capfd.readouterr().err
    assert error.splitlines()[-1] == "Continue with: rlexp resume a" and "Traceback" not in error
    assert (info(run)["status"], info(run)["steps"]) == ("interrupted", saved_step(run))


def test_workers_stop_when_their_sweep_is_killed(cli):
    with started(f"{ENDLESS} -m seed=0,1 workers=1 hydra.sweep.dir=s") as process:
        wait_until(lambda: saved_step("s/seed=0"))
        workers = workers_of(process)
        process.kill()
        wait_until(lambda: workers and all(map(gone, workers)))
    assert [run.info()["status"] for run in find_runs(Path("s"))] == ["interrupted", "unstarted"]


def test_two_processes_cant_write_to_one_run(cli):
    with started(f"{ENDLESS} hydra.run.dir=a") as process:
        wait_until(lambda: saved_step("a"))
        assert RunFolder(Path("a")).info()["status"] == "running"
        assert "Another process is writing to a" in cli("resume a", expect=2).err
        assert process.is_alive()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "ZeroDivisionError: the simulator broke"),
        ("nan_reward", "At step 250, the env gave a reward of nan"),
        ("nan_obs", "NaN"),
    ],
)
def test_a_broken_env_leaves_the_last_checkpoint(cli, fault, cause):
    line = f"{SMOKE} {SCRIPTED} env.kwargs.fault={fault} checkpoint.every=100"
    assert cause in cli(f"{line} hydra.run.dir=a", expect=1).err
    assert info("a")["status"] == "failed" and cause in info("a")["error"]
    assert saved_step("a") == 200
    Path("mended").touch()
    cli(f"resume a {TRUST}")
    cli(f"{line} hydra.run.dir=b")
    assert_same_run("a", "b")
    assert "error" not in info("a")


def assert_survives_a_full_disk(cli, run, make_room):
    assert info(run)["status"] == "failed" and "No space left" in info(run)["error"]
    assert saved_step(run) > 0
    make_room()
    cli(f"resume {run}")
    cli(f"train --config {run}/config.yaml hydra.run.dir=whole")
    assert_same_run(run, "whole")


def test_a_disk_that_fills_during_a_checkpoint(cli, monkeypatch):
    fsync, full = os.fsync, [True]

    def refuse_later_checkpoints(descriptor):
        if full and len(list(Path("a/checkpoint").glob("state.*"))) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", refuse_later_checkpoints)
    cli(f"{SMOKE} checkpoint.every=100 hydra.run.dir=a", expect=1)
    assert_survives_a_full_disk(cli, "a", full.clear)


@pytest.mark.slow
@pytest.mark.parametrize("every", [500, 12_000], ids=["in a checkpoint", "in a table"])
def test_a_real_disk_that_fills(cli, every):
    Path("disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=520k", "tmpfs", "disk"]).returncode:
        pytest.skip("mounting needs root")
    try:
        line = f"{SMOKE} steps=23000 eval.every=5000 checkpoint.every={every} hydra.run.dir=disk/a"
        assert "Traceback" not in cli(line, expect=1).err
        grow = ["mount", "-o", "remount,size=5m", "disk"]
        assert_survives_a_full_disk(cli, "disk/a", lambda: subprocess.run(grow, check=True))
    finally:
        subprocess.run(["umount", "--lazy", "disk"], check=True)


def flip_a_late_bit(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("checkpoint/state.safetensors", lambda content: content[:5000], "is damaged"),
        ("checkpoint/state.safetensors", flip_a_late_bit, "checksum"),
        ("checkpoint/state.safetensors", None, "no checkpoint"),
        ("run.json", lambda content: content[:40], "run.json"),
        ("run.json", lambda content: b"{}", "run.json is damaged"),
        ("run.json", lambda c: c.replace(b'"format": 2', b'"format": 3'), "Upgrade rlexp"),
        ("config.yaml", lambda content: content[:200], "config.yaml"),
        ("config.yaml", lambda content: b"a: !!python/name:os.getcwd", "config.yaml"),
        ("config.yaml", lambda c: c.replace(b"dqn:DQN", b"dqn:Any"), "has no Agent named Any"),
    ],
)
def test_a_damaged_folder_gets_a_message_and_is_left_alone(cli, name, damage, words):
    cli(f"{SMOKE} steps=20 hydra.run.dir=a")
    path = Path("a", name)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    before = files("a")
    for line in ("eval a", "resume a steps=40"):
        error = cli(line, expect=2).err
        assert words in error and error.count("\n") == 1
    assert files("a") == before


def test_a_checkpoint_of_another_network_is_refused(cli):
    cli(f"{SMOKE} steps=20 hydra.run.dir=a")
    Path("a/config.yaml").write_text(Path("a/config.yaml").read_text().replace("- 128", "- 64"))
    for line in ("eval a", "resume a steps=40"):
        assert "has shape [64, 4] here and [128, 4] there" in cli(line, expect=2).err


def test_a_users_code_is_imported_only_when_named(cli, figures):
    Path("marker.py").write_text("from rlexp.algos.dqn import DQN\nopen('imported', 'w').close()")
    cli(f"{SMOKE} steps=20 algo.agent=marker:DQN hydra.run.dir=a")
    del sys.modules["marker"]
    Path("imported").unlink()
    cli("report a")
    assert len(rlexp.load("a").eval) == 1
    with pytest.raises(rlexp.UserError, match=r"imports=\['marker'\]"):
        rlexp.load("a").load_policy()
    for line in ("eval a", "resume a steps=40", "train --config a/config.yaml"):
        assert cli(line, expect=2).err.endswith(f"\nrlexp {line} --import marker\n")
    assert not Path("imported").exists()
    assert json.loads(cli("eval a --json --episodes 2 --import marker").out)["step"] == 20
    assert Path("imported").exists()


def test_a_large_buffer_is_saved_a_block_at_a_time(tmp_path):
    size = checkpoint.BLOCK_BYTES
    buffer = torch.zeros(5 * size, dtype=torch.uint8)

    def save():
        checkpoint.save(tmp_path, {"buffer": buffer}, {})
        return {(path.name, path.stat().st_mtime_ns) for path in (tmp_path / "blocks").iterdir()}

    buffer[:size], buffer[size : 2 * size], buffer[2 * size] = 1, 2, 3
    first = save()
    buffer[2 * size + 1] = 4
    second = save()
    assert (len(first), len(second), len(first & second)) == (3, 3, 2)
    restored = torch.ones_like(buffer)
    checkpoint.Checkpoint(tmp_path).restore({"buffer": restored})
    assert restored.equal(buffer)
    (tmp_path / "blocks" / min(second)[0]).write_bytes(b"")
    with pytest.raises(rlexp.UserError, match="damaged"):
        checkpoint.Checkpoint(tmp_path).restore({"buffer": restored})
