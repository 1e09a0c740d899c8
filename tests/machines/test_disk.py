"""Power cuts, and other programs that read a run's files."""

import os
import stat
from pathlib import Path

import pytest
import torch

from rlexp.runs import checkpoint, disk
from rlexp.runs.checkpoint import Checkpoint


@pytest.mark.posix("syncing a folder")
def test_blocks_and_their_names_are_on_disk_before_the_state(tmp_path, monkeypatch):
    synced = []

    def note(descriptor):
        if stat.S_ISDIR((found := os.fstat(descriptor)).st_mode):
            name = "blocks" if os.path.samestat(found, (tmp_path / "blocks").stat()) else "."
            synced.append((name, Checkpoint.exists(tmp_path)))

    monkeypatch.setattr(os, "fsync", note)
    checkpoint.save(tmp_path, {"weights": torch.ones(2**19)}, {})
    assert synced == [("blocks", False), (".", True)]


def test_a_reader_of_a_live_run_moves_on_to_its_newer_checkpoint(tmp_path):
    checkpoint.save(tmp_path, {"large": torch.ones(2**19), "small": torch.ones(1)}, {"step": 1})
    opened, targets = Checkpoint(tmp_path), {"small": torch.zeros(1), "large": torch.zeros(2**19)}
    checkpoint.save(tmp_path, {name: zeros + 2 for name, zeros in targets.items()}, {"step": 2})
    opened.restore(targets)
    assert opened.values == {"step": 2} and all((t == 2).all() for t in targets.values())


@pytest.fixture
def held(monkeypatch):
    """The files that a reader has open, with the rules of Windows on any system."""
    paths, replace = set(), Path.replace

    def replace_unless_held(source, target):
        if {source, target} & paths:
            raise PermissionError("Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_held)
    monkeypatch.setattr(disk, "_READERS_BLOCK", True)
    monkeypatch.setattr(disk, "_A_MOMENT", 0.05)
    return paths


def test_a_write_outlasts_a_reader_that_lets_go(tmp_path, held, monkeypatch):
    held.add(path := tmp_path / "run.json")
    monkeypatch.setattr(disk.time, "sleep", lambda seconds: held.clear())
    disk.write_atomically(path, b"new")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"new"


def test_a_write_goes_round_a_reader_that_doesnt(tmp_path, held):
    disk.write_atomically(path := tmp_path / "run.json", b"1")
    held.add(path)
    for content in (b"2", b"3"):
        disk.write_atomically(path, content)
        assert (path.read_bytes(), disk.read_latest(path)) == (b"1", content)
    held.clear()
    disk.write_atomically(path, b"4")
    assert list(tmp_path.iterdir()) == [path] and disk.read_latest(path) == b"4"
