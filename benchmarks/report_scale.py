"""The time and peak memory of a report over many runs, in a fresh process.

    python benchmarks/report_scale.py [--envs 1 --methods 4 --settings 5 --seeds 50]

Each run has 40,000 rows of Q values. The runs share their CSV files through hard links.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rlexp.analysis.curves import draw_run
from rlexp.runs.folder import RunFolder

STEPS, DISTINCT_RUNS = 40_000, 10
REPORT = (
    "import sys, pathlib; from rlexp.analysis.report import write_report;"
    "write_report([pathlib.Path(sys.argv[1])])"
)
rng = np.random.default_rng(0)


def write_tables(folder: Path) -> None:
    folder.mkdir()
    for name, header, rows in [
        ("episodes.csv", "step,episode,return,length", 200),
        ("q_values.csv", "step,max_q,max_q_smoothed", STEPS),
        ("eval.csv", "step,return_mean,return_std,value_estimate,value_realised,bias", 10),
        ("train.csv", "step,loss", 200),
    ]:
        table = rng.normal(size=(rows, header.count(",") + 1)).cumsum(axis=0)
        table[:, 0] = np.linspace(STEPS / rows, STEPS, rows)
        if "episode" in header:
            table[:, 1], table[:, 3] = np.arange(rows), STEPS / rows
        np.savetxt(folder / name, table, fmt="%.7g", delimiter=",", header=header, comments="")


def write_run(folder: Path, place: int, method: int, setting: int, seed: int, tables: Path) -> None:
    folder.mkdir(parents=True)
    env = {"name": "gym", "id": f"Env{place}-v0", "n_actions": 11 + 4 * setting, "smoothing": 5}
    config = {"seed": seed, "steps": STEPS, "algo": {"name": f"method_{method}"}, "env": env}
    final = {"return_mean": rng.normal(-200, 40), "bias": rng.normal(method * setting)}
    RunFolder(folder).write_config(config)
    RunFolder(folder).write_info({"status": "finished", "steps": STEPS, "final": final})
    for table in tables.iterdir():
        (folder / table.name).hardlink_to(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("envs", 1), ("methods", 4), ("settings", 5), ("seeds", 50)):
        parser.add_argument(f"--{name}", type=int, default=default)
    jobs = list(itertools.product(*map(range, vars(parser.parse_args()).values())))
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for index in range(DISTINCT_RUNS):
            write_tables(root / str(index))
        for index, job in enumerate(jobs):
            write_run(root / "sweep" / str(index), *job, root / str(rng.integers(DISTINCT_RUNS)))

        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", REPORT, root / "sweep"], check=True)
        seconds = time.perf_counter() - start
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        print(f"Report over {len(jobs):,} runs: {seconds:.1f} s, {megabytes:.0f} MB at the peak")
        print(f"Of that on the processor: {usage.ru_utime + usage.ru_stime:.1f} s")

        times = []
        for _ in range(9):
            start = time.perf_counter()
            draw_run(root / "sweep" / "0")
            times.append(time.perf_counter() - start)
        print(f"One run's two figures, in a warm process: {np.median(times):.3f} s")


if __name__ == "__main__":
    main()
