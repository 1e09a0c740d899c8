"""What the CLI tests share."""

import ctypes
import json
import multiprocessing
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

from rlexp.cli.main import main
from rlexp.runs.checkpoint import Checkpoint
from rlexp.runs.folder import read_mapping

WINDOWS = sys.platform == "win32"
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
    return read_mapping(Path(run, "run.json"))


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


def wait_until(condition: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def _as_a_foreground_job(line: str, prepare: Callable[[], None] | None) -> None:
    if WINDOWS:  # Ctrl-C goes to a whole console, so this needs its own
        kernel = ctypes.windll.kernel32
        kernel.FreeConsole(), kernel.AllocConsole(), kernel.SetConsoleCtrlHandler(None, False)
    else:
        os.setsid()
    if prepare:
        prepare()
    sys.exit(main(shlex.split(line)))


@contextmanager
def started(line: str, prepare: Callable[[], None] | None = None) -> Iterator:
    """`rlexp ...` as a terminal's foreground job. On Linux it is forked, to spare the imports."""
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    process = context.Process(target=_as_a_foreground_job, args=(line, prepare))
    process.start()
    try:
        yield process
    finally:
        if process.is_alive():
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
        process.join()


_PRESS_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1])) and kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def interrupt(process, number: int = signal.SIGINT) -> None:
    """Signals a `started` process and all its workers, as a terminal does at Ctrl-C."""
    if WINDOWS:
        assert number == signal.SIGINT
        subprocess.run([sys.executable, "-c", _PRESS_CTRL_C, str(process.pid)], check=True)
    else:
        os.killpg(process.pid, number)


def workers_of(process) -> list[psutil.Process]:
    """Its children that train, without those that look after a console or shared memory."""
    children = psutil.Process(process.pid).children()
    helper = re.compile("conhost|resource_tracker")
    return [child for child in children if not helper.search(" ".join(child.cmdline()))]
