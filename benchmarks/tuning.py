"""Does a search pay, and does TPE with early dropping beat random search of the same cost?

    python benchmarks/tuning.py quality DIR [--repeats N] [--workers N]
    python benchmarks/tuning.py time DIR

`quality` goes on with whatever DIR holds. `time` needs a new DIR.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import rlexp
from rlexp.analysis.statistics import mean_interval
from rlexp.analysis.text import with_interval
from rlexp.search.record import Search

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
# The budgets are short, so that many searches fit. Each case has its number of repeats.
CASES = {
    "frozen_lake": ("algo=ppo env.id=FrozenLake-v1 steps=12_000", 2),
    "cliff_walking": ("algo=dqn env.id=CliffWalking-v1 env.max_episode_steps=100 steps=4_000", 2),
    "inventory": ("algo=dqn env.id=inventory:Inventory steps=6_000", 2),
    # By its id, Pendulum gets the defaults for an unfamiliar env. CartPole has its preset.
    "pendulum": ("algo=dqn env.id=Pendulum-v1 steps=8_000", 4),
    "cartpole": ("algo=ppo env=cartpole steps=8_000", 4),
}
SEARCHES = {  # 135 runs each
    "tpe": "trials=60 tune.sampler=tpe",
    "random": "trials=45 tune.sampler=random tune.seeds=3",
    "raced": "trials=60 tune.sampler=random",  # the default; it runs once, unless told otherwise
}
FRESH = "seed=range(10) eval.every=100% eval.episodes=20 eval.bias_episodes=0"


def results(folder: Path, start, line: str, workers: str) -> pd.DataFrame:
    """Of the runs on fresh seeds."""
    if (folder / "report").exists():
        done = rlexp.load(folder)
    elif folder.exists():
        done = rlexp.resume(folder, workers, imports="inventory")
    else:
        done = start([*f"{line} {FRESH} {workers}".split(), f"hydra.sweep.dir={folder}"])
    runs = done.runs.set_index("seed")
    return runs[["eval_return", "auc"]].assign(score=(runs.eval_return + runs.auc) / 2)


def quality(out: Path, repeats: int | None, workers: str) -> None:
    defaults, found = {}, {}
    for case, (line, own_repeats) in CASES.items():
        defaults[case] = results(out / case / "default", rlexp.sweep, line, workers)
        for name, search in SEARCHES.items():
            for repeat in range(repeats or (1 if name == "raced" else own_repeats)):
                asked = f"{line} {search} tune.seed={repeat} tune.presets=false"
                folder = out / case / f"{name}_{repeat}"
                found[case, name, repeat] = results(folder, rlexp.tune, asked, workers)

    print("Means over 10 fresh seeds. Intervals: the untuned over seeds, the rest over searches.")
    means = pd.DataFrame({key: runs.mean() for key, runs in found.items()}).T.sort_index()
    leads = []
    for case, default in defaults.items():
        rows = {"untuned": default} | {name: means.loc[case, name] for name in SEARCHES}
        table = {n: r.apply(lambda c: with_interval(mean_interval(c))) for n, r in rows.items()}
        print(f"\n{case}\n{pd.DataFrame(table).T}")
        print(f"each search's score:\n{means.score[case].unstack().round(3)}")
        leads += [*(rows["tpe"].score - rows["random"].score) / default.score.std()]
    print(f"\nTPE is ahead in {sum(lead > 0 for lead in leads)} of {len(leads)} pairs of searches.")
    lead = with_interval(mean_interval(leads))
    print(f"Its lead, in standard deviations between untuned seeds: {lead}")


def timing(out: Path) -> None:
    command = [sys.executable, "-m", "rlexp", "tune", "algo=dqn,mellow", "env=pendulum"]
    with tempfile.TemporaryDirectory() as empty_cache:
        started = time.perf_counter()
        subprocess.run(
            [*command, "tune.sampler=tpe", "workers=2", f"hydra.sweep.dir={out}"],
            env=os.environ | {"RLEXP_CACHE": empty_cache},
            check=True,
        )
        seconds = time.perf_counter() - started
    final = sum(json.loads(path.read_bytes())["train_seconds"] for path in out.glob("*/run.json"))
    training = (Search.read(out).train_seconds + final) / 2
    print(f"{seconds:.0f} s, of which each worker trained for {training:.0f} s.")
    print(f"Outside training: {1 - training / seconds:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "time"])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    os.chdir(EXAMPLES)
    if arguments.what == "time":
        timing(arguments.folder)
    else:
        workers = f"workers={arguments.workers}" if arguments.workers else ""
        quality(arguments.folder, arguments.repeats, workers)
