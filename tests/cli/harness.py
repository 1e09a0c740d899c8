"""What the CLI tests share."""

import json
import multiprocessing
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import yaml

from rlexp.cli.main import main
from rlexp.runs.checkpoint import Checkpoint

REPO = Path(__file__).parents[2]
SMOKE = "train experiment=smoke"
ALGOS = sorted(path.stem for path in (REPO / "conf/algo").glob("*.yaml"))
CONTINUOUS_ONLY = ("ddpg", "td3", "sac")
SCRIPTED = "env=gym env.id=cli.scripted:Scripted-v0 eval.bias_episodes=0"
TRUST = "--import cli.scripted"


class Result(NamedTuple):
    status: int
    out: str
    err: str


def info(run) -> dict:
    return json.loads(Path(run, "run.json").read_text())


def config(run) -> dict:
    return yaml.safe_load(Path(run, "config.yaml").read_bytes())


def jobs(sweep) -> list[str]:
    return json.loads(Path(sweep, "sweep.json").read_bytes())["runs"]


def tables(run) -> dict[str, bytes]:
    found = {path.name: path.read_bytes() for path in Path(run).glob("*.csv")}
    assert {"episodes.csv", "train.csv", "eval.csv"} <= found.keys()
    return found


def files(folder) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def saved_step(run) -> int:
    folder = Path(run, "checkpoint")
    return Checkpoint(folder).values["progress"]["step"] if Checkpoint.exists(folder) else 0


def assert_same_run(first, second) -> None:
    """The records, and every tensor of the agent: weights, optimisers, buffer and streams."""
    for name, content in tables(first).items():
        assert content == tables(second)[name], name
    ours, theirs = (Checkpoint(Path(run, "checkpoint")) for run in (first, second))
    names = [name for name in ours.small if name.startswith(("agent.", "best."))]
    assert any(name.endswith("weight") for name in names)
    assert [name for name in names if not ours.small[name].equal(theirs.small[name])] == []
    assert ours.large == theirs.large
    assert info(first)["final"] == info(second)["final"]


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


@contextmanager
def started(line: str, prepare: Callable[[], None] = lambda: None) -> Iterator:
    """`rlexp ...` as a terminal's foreground job, forked so that it needs no imports."""

    def child() -> None:
        os.setsid()
        prepare()
        sys.exit(main(shlex.split(line)))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    try:
        yield process
    finally:
        if process.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
            process.kill()
        process.join()
