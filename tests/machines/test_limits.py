"""Cores and memory, in a container or a cluster's job."""

import psutil
import pytest

from rlexp.core import machine

GB = 10**9


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Lays out control groups on a host with 512 GB, of which 400 are free."""
    host = psutil.virtual_memory()._replace(total=512 * GB, available=400 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: host)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_ALL_GROUPS", tmp_path)

    def lay_out(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return lay_out


def version_2(folder, limit):
    stat = f"anon {GB}\ninactive_file {2 * GB}"
    files = {"memory.max": limit, "memory.current": 3 * GB, "memory.stat": stat}
    return {f"{folder}/{name}": content for name, content in files.items()}


DOCKER_1 = {
    "own": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/",
    "memory/memory.limit_in_bytes": 4 * GB,
    "memory/memory.usage_in_bytes": 3 * GB,
    "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {2 * GB}",
}
DOCKER_2 = {"own": "0::/"} | version_2(".", 4 * GB)
SLURM = {"own": "0::/job_7/step"} | version_2("job_7", 4 * GB) | version_2("job_7/step", "max")


@pytest.mark.parametrize("files", [DOCKER_1, DOCKER_2, SLURM], ids=["v1", "v2", "nested"])
def test_memory_follows_a_quota_and_counts_caches_as_free(groups, files):
    groups(files)
    assert (machine.total_memory(), machine.available_memory()) == (4 * GB, 3 * GB)


@pytest.mark.parametrize("files", [{}, {"own": "0::/"} | version_2(".", "max")])
def test_without_a_quota_memory_is_the_hosts(groups, files):
    groups(files)
    assert (machine.total_memory(), machine.available_memory()) == (512 * GB, 400 * GB)


def test_a_limit_counts_without_its_statistics_and_so_does_slurms(groups, monkeypatch):
    groups({"own": "0::/", "memory.max": 4 * GB})
    assert machine.total_memory() == 4 * GB
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "500")
    assert machine.total_memory() == 500 * 2**20


def test_cores_follow_loky_and_slurms_allocation(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 6)
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    assert machine.usable_cores() == 6
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert machine.usable_cores() == 4
