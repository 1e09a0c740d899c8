"""Times what users wait for around the training loop, through the CLI and from Python.

python benchmarks/interfaces.py
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import rlexp
from rlexp.training import loop, run

RUN = ["algo=double_dqn", "env=pendulum"]


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def command(*words: str) -> float:
    line = [sys.executable, "-m", "rlexp", *words]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def parts_of_a_run(overrides: list[str]) -> Counter[str]:
    spent: Counter[str] = Counter()

    def timed(owner: object, name: str, label: str) -> Any:
        original = getattr(owner, name)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            started = time.perf_counter()
            result = original(*args, **kwargs)
            spent[label] += time.perf_counter() - started
            return result

        return patch.object(owner, name, wrapper)

    with (
        timed(loop.Trainer, "_evaluate", "evaluation"),
        timed(loop.Trainer, "save", "checkpoints"),
        timed(run, "draw_run", "figures"),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        spent["all"] = seconds(lambda: rlexp.train(overrides))
    return spent


def main() -> None:
    print("| command | seconds |\n| --- | --: |")
    for label, words in {
        "`rlexp --help`": ["--help"],
        "`train`, nothing compiled yet": ["train", *RUN, "hydra.run.dir=first"],
        "`train`, again": ["train", *RUN, "hydra.run.dir=second"],
        "`train experiment=smoke`": ["train", *RUN, "experiment=smoke"],
        "`resume` for 10 more episodes": ["resume", "second", "episodes=210"],
        "`eval`, 20 episodes": ["eval", "first"],
        "`train -m`, 10 seeds and the report": ["train", "-m", *RUN, "seed=range(10)"],
        "`report` on those": ["report", "outputs", "--out", "report"],
    }.items():
        print(f"| {label} | {command(*words):.2f} |", flush=True)

    print("\n| a repeated `rlexp.train` | seconds | evaluation | checkpoints | figures |")
    print("| --- | --: | --: | --: | --: |")
    for overrides in (
        RUN,
        [*RUN, "env.twin=false"],
        ["algo=ppo", "env=cartpole"],
        ["algo=dqn", "env=acrobot"],
    ):
        parts_of_a_run(overrides)
        spent = parts_of_a_run(overrides)
        shares = (
            f"{spent[p] / spent['all']:.1%}" for p in ("evaluation", "checkpoints", "figures")
        )
        print(
            f"| `{' '.join(overrides)}` | {spent['all']:.2f} | {' | '.join(shares)} |", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["RLEXP_CACHE"] = str(Path("cache").resolve())
        main()
