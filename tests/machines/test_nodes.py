"""What depends on the hardware is decided and checked on the machine that runs the job."""

from pathlib import Path

import pytest
import torch
from cli.harness import SMOKE, config, info
from omegaconf import OmegaConf

from rlexp.buffers.replay import Replay
from rlexp.core.holdings import tensors
from rlexp.core.spec import Spec
from rlexp.launch import cluster
from rlexp.launch.hooks import Hooks
from rlexp.training import saving

SUBMIT = f"{SMOKE} -m steps=5 hydra/launcher=submitit_slurm hydra.sweep.dir=s"
PONG = "env=atari eval.episodes=0"


@pytest.fixture
def memory(monkeypatch):
    def set_to(gigabytes):
        for module in ("buffers.storage", "launch.weighing"):
            monkeypatch.setattr(f"rlexp.{module}.total_memory", lambda: int(gigabytes * 1e9))

    return set_to


@pytest.fixture
def queued(monkeypatch):
    """Submitted jobs wait, until a test plays the node."""
    monkeypatch.setattr(cluster.Cluster, "run", lambda self, runs: {})
    return lambda: cluster.run_prepared(Hooks(), OmegaConf.create({"run_folder": "s/run"}))


def test_cuda_is_accepted_without_a_gpu_and_fails_on_a_node_without_one(cli, queued):
    error = cli(f"{SUBMIT} device=cuda", expect=1).err
    assert error.endswith("rlexp resume s hydra/launcher=submitit_slurm\n")
    queued()
    assert info("s/run")["status"] == "failed"
    assert "On the node" in info("s/run")["error"] and "no CUDA GPU" in info("s/run")["error"]
    cli("resume s hydra/launcher=submitit_slurm", expect=1)
    assert "no CUDA GPU" in cli("resume s", expect=2).err


def test_auto_takes_the_nodes_gpu_and_cores(cli, queued, monkeypatch):
    cli(f"{SUBMIT} {PONG}", expect=1)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(cluster, "usable_cores", lambda: 12)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(cluster.Resolver, "check", lambda self, config: 1 / 0)  # it has no real one
    with pytest.raises(ZeroDivisionError):
        queued()
    assert config("s/run")["device"].items() >= {"name": "cuda", "threads": 12}.items()


def test_a_login_nodes_gpu_doesnt_count_and_a_begun_run_keeps_its_device(cli, queued, monkeypatch):
    with monkeypatch.context() as login:
        login.setattr(torch.cuda, "is_available", lambda: True)
        cli(f"{SUBMIT} {PONG}", expect=1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    queued()
    cli("resume s steps=10 hydra/launcher=submitit_slurm", expect=1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    queued()
    assert (config("s/run")["device"]["name"], info("s/run")["steps"]) == ("cpu", 10)


@pytest.mark.parametrize("large", ["algo.buffer_size=1000000", "network.hidden=[500,500]"])
def test_memory_is_the_nodes(cli, queued, memory, large):
    memory(0.01)
    cli(f"{SUBMIT} {large}", expect=1)
    queued()
    assert "this machine has 0.0 GB" in info("s/run")["error"]
    cli("resume s hydra/launcher=submitit_slurm", expect=1)
    memory(1)
    queued()
    assert info("s/run")["status"] == "finished"


@pytest.mark.parametrize("hidden", ["", "network.hidden=[16384]"])
def test_a_network_too_large_is_refused_before_it_is_filled_in(cli, memory, monkeypatch, hidden):
    memory(24)
    filled = []
    monkeypatch.setattr(torch.nn.init, "kaiming_uniform_", lambda w, **_: filled.append(w.numel()))
    error = cli(f"train algo=c51 env=pendulum env.n_actions=100000 {hidden}", expect=2).err
    assert "24.0 GB" in error and "network.hidden" in error
    assert max(filled) < 1e6 and list(Path().iterdir()) == []


def test_image_replay_checks_all_that_it_reserves():
    buffer = Replay(Spec((4, 84, 84), torch.uint8, (6,), frame_stack=4), 10_000)
    reserved = sum(tensor.nbytes for tensor in tensors(buffer, "buffer").values())
    assert buffer.bytes == pytest.approx(reserved, rel=0.01)


def test_a_checkpoint_holds_the_gpus_generator(monkeypatch):
    """One of the CPU's stands in for it."""
    stand_in = torch.Generator()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "default_generators", (stand_in,))
    saved, drawn = saving.global_generators(), torch.rand(3, generator=stand_in)
    saving.restore_global_generators(saved)
    assert torch.rand(3, generator=stand_in).equal(drawn)
