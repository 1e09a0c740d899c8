"""Times what each feature adds to a run, on a small input and a large one.

python benchmarks/features.py [loops] [commands]
"""

import contextlib
import io
import os
import runpy
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from interfaces import command, seconds

import rlexp

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
SIZES = {"small": "network.hidden=[48]", "large": "network.hidden=[200,200]"}
DQN = "algo=dqn env=pendulum steps=4000 algo.learning_starts=100 algo.train_every=1"
CORRIDOR = DQN.replace("pendulum", "corridor")
PPO = "algo=ppo steps=20480"
# Each with the run that it is held against.
LOOPS = {
    "a variant's `next_value`": (f"{DQN} algo=mellow", DQN),
    "a variant, on your own env": (f"{CORRIDOR} algo=mellow", CORRIDOR),
    "normalising": (f"{DQN} algo.normalise_observations=true algo.normalise_rewards=true", DQN),
    "a mask, PPO on Taxi": (f"{PPO} env.id=Taxi-v4", f"{PPO} env.id=Taxi-v4 env.masks=false"),
    "a mask, PPO on your own env": (f"{PPO} env=battery", None),
    "`network=gru`": (f"{PPO} env=acrobot network=gru", f"{PPO} env=acrobot"),
    "a tensor env": (f"{PPO} env.id=inventory:Inventory", f"{PPO} env.id=CartPole-v1"),
}


def microseconds(line: str) -> float:
    info = rlexp.train(f"{line} eval.episodes=0 device.threads=1").info
    return float(info["train_seconds"] / info["steps"] * 1e6)


def time_loops() -> None:
    print(
        "| µs a step | small | without it | large | without it |\n| --- | --: | --: | --: | --: |"
    )
    for feature, lines in LOOPS.items():
        pairs = [(line, size) for size in SIZES.values() for line in lines]
        cells = [f"{microseconds(f'{line} {size}'):.1f}" if line else "" for line, size in pairs]
        print(f"| {feature} | {' | '.join(cells)} |", flush=True)


def time_commands() -> None:
    """Large is 200x200 hidden units, or a folder of 500 runs in place of 5."""
    print("\n| seconds | small, command | in Python | large, command | in Python |")
    print("| --- | --: | --: | --: | --: |")
    rows: dict[str, list[float]] = {}
    for (name, size), copies in zip(SIZES.items(), (5, 500), strict=True):
        run = rlexp.train(f"algo=ppo env=battery steps=2048 {size} hydra.run.dir={name}")
        for number in range(copies):
            shutil.copytree(name, f"all_{name}/{number}", ignore=shutil.ignore_patterns("check*"))
        again = f"algo=ppo env=battery steps=2048 {size} init_from={name}"
        search = f"algo=ppo env=acrobot steps=2048 {size} trials=10"
        trust = "--import battery"
        jobs: dict[str, tuple[str, Callable[[], object] | None]] = {
            "`eval` on other data": (
                f"eval {name} env.kwargs.prices=test.csv {trust}",
                lambda run=run: run.load_policy().evaluate(),  # type: ignore[misc]
            ),
            "`export`": (f"export {name} {trust}", run.export),
            "`init_from`, 2,048 steps": (f"train {again}", partial(rlexp.train, again)),
            "`tune`, 10 trials of 2,048 steps": (f"tune {search}", partial(rlexp.tune, search)),
            "`ls`": (f"ls all_{name}", None),
        }
        for label, (line, function) in jobs.items():
            in_python = seconds(function) if function else float("nan")
            rows.setdefault(label, []).extend([command(*line.split()), in_python])
    for label, figures in rows.items():
        print(f"| {label} | {' | '.join(f'{x:.1f}' for x in figures)} |".replace("nan", ""))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
        runpy.run_path("battery.py", run_name="__main__")
        os.environ["RLEXP_CACHE"] = str(Path("cache").resolve())
        with contextlib.redirect_stderr(io.StringIO()):
            for part in sys.argv[1:] or ["loops", "commands"]:
                {"loops": time_loops, "commands": time_commands}[part]()
