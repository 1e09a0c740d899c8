"""Time rlexp beside Stable-Baselines3, SBX and rejax, and print a Markdown table per workload.

Run it with the Python that has rlexp, on a quiet Linux machine. Each peer gets a virtual
environment of its own under benchmarks/.venvs on first use.
"""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from workloads import STUDY, WORKLOADS, Settings, Workload

HERE = Path(__file__).resolve().parent
SCRIPTS = HERE / "peer_scripts"
TOOLS = {"rlexp": "rlexp", "gymnasium": "rlexp, on Gymnasium's env"}
TOOLS |= {"sb3": "Stable-Baselines3", "rejax": "rejax", "sbx": "SBX"}
CORES = sorted(os.sched_getaffinity(0))[-2:]  # the first core serves the most interrupts
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
STUDY_RUNS = math.prod(map(len, STUDY.values()))


class Timing(NamedTuple):
    steps: float
    loop_us: float  # per env step
    process_seconds: float
    peak_mb: float


def log(message: str) -> None:
    print(message, file=sys.stderr)


def peer_python(peer: str) -> Path:
    """The Python of the peer's environment, which is rebuilt whenever its pins change."""
    home, pins = HERE / ".venvs" / peer, SCRIPTS / f"{peer}.txt"
    python, installed = home / "bin" / "python", home / pins.name
    if not installed.exists() or installed.read_text() != pins.read_text():
        log(f"installing {TOOLS[peer]} in {home}")
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-r", pins], stdout=sys.stderr, check=True)
        installed.write_text(pins.read_text())  # last, so that a broken install is tried again
    return python


def peer_command(peer: str, settings: Settings) -> list[str]:
    return [str(peer_python(peer)), str(SCRIPTS / f"run_{peer}.py"), json.dumps(settings)]


def rlexp_command(settings: Settings, *flags: str) -> list[str]:
    overrides = [f"{key}={value}".replace(" ", "") for key, value in settings.items()]
    return [sys.executable, "-m", "rlexp", "train", *flags, *overrides]


def execute(command: list[str], folder: Path, cores: Sequence[int]) -> tuple[float, float]:
    """Run a command in `folder` on `cores`, and return its seconds and its peak memory in MB."""
    # An empty cache makes rlexp pay for compiling, as rejax does.
    env = os.environ | {"JAX_PLATFORMS": "cpu", "RLEXP_CACHE": str(folder / "cache")}
    env["PYTHONPATH"] = os.pathsep.join(map(str, (HERE, HERE.parent / "examples", HERE.parent)))
    env |= ONE_THREAD if len(cores) == 1 else {}
    os.sched_setaffinity(0, cores)  # pins the calling thread, and the child inherits that
    with (folder / "log").open("w+") as output:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)  # unlike wait(), gives this child's memory
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            output.seek(0)
            sys.exit(f"{output.read()[-3000:]}\nexit status {child.returncode}: {command}")
    return seconds, usage.ru_maxrss * 1024 / 1e6


def time_run(command: list[str], cores: Sequence[int]) -> Timing:
    with TemporaryDirectory() as folder:
        seconds, peak_mb = execute(command, Path(folder), cores)
        run = json.loads(next(Path(folder).rglob("run.json")).read_text())
    if run.get("executor", "native") != "native":
        log(f"  rlexp's executor was {run['executor']}, not native")
    return Timing(run["steps"], run["train_seconds"] / run["steps"] * 1e6, seconds, peak_mb)


def time_rlexp_study(settings: Settings) -> float:
    sweep = {key: ",".join(map(str, values)) for key, values in STUDY.items()}
    command = rlexp_command(settings | sweep | {"hydra.sweep.dir": "sweep"}, "-m")
    with TemporaryDirectory() as folder:
        return execute(command, Path(folder), CORES)[0]


def time_sb3_study(settings: Settings) -> float:
    """Time one run on each core at once, and scale that up to the whole study."""
    with ThreadPoolExecutor(len(CORES)) as pool:
        runs = list(pool.map(partial(time_run, peer_command("sb3", settings)), zip(CORES)))
    return sum(run.process_seconds for run in runs) / len(runs) * STUDY_RUNS / len(CORES)


def contenders(
    workload: Workload, tools: list[str], scale: float
) -> Iterator[tuple[str, list[str]]]:
    """The label and the command of each row of a workload's table."""
    settings = workload.scaled(scale)
    if "rlexp" in tools:
        ours = settings | {"hydra.run.dir": "run"}
        yield "rlexp", rlexp_command(ours)
        if workload.has_twin and "gymnasium" in tools:
            yield TOOLS["gymnasium"], rlexp_command(ours | {"env.twin": "false"})
    if "sb3" in tools and "sb3" in workload.peers:
        yield TOOLS["sb3"], peer_command("sb3", workload.scaled(scale * workload.sb3_share))
    for peer in ("rejax", "sbx"):
        if peer in tools and peer in workload.peers:
            yield TOOLS[peer], peer_command(peer, settings)


def repeat(jobs: dict[str, Callable], repeats: int) -> dict[str, list]:
    """Let the jobs take turns, so that drift in the machine's speed reaches them all alike."""
    results: dict[str, list] = {label: [] for label in jobs}
    for turn in range(repeats):
        for label, job in jobs.items():
            log(f"  {label} ({turn + 1}/{repeats})")
            results[label].append(job())
    return results


def ratio(value: float, ours: float | None) -> str:
    return f"{value / ours:.2f}x" if ours else ""


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    lines = [f"| {' | '.join(row)} |" for row in [header, rule, *rows]]
    print(f"\n### {title}\n", *lines, sep="\n", flush=True)


def compare(name: str, tools: list[str], repeats: int, scale: float, cores: int) -> None:
    workload = WORKLOADS[name]
    commands = contenders(workload, tools, scale)
    jobs = {label: partial(time_run, command, CORES[-cores:]) for label, command in commands}
    timings = {
        label: Timing(*map(median, zip(*runs, strict=True)))
        for label, runs in repeat(jobs, repeats).items()
    }
    ours = timings.get("rlexp")
    rows = []
    for label, timing in timings.items():
        shortened = label == TOOLS["sb3"] and workload.sb3_share < 1
        rows.append(
            [
                label,
                f"{timing.steps:,.0f}",
                f"{timing.loop_us:,.2f}",
                ratio(timing.loop_us, ours and ours.loop_us),
                f"{timing.process_seconds:.1f}",
                "" if shortened else ratio(timing.process_seconds, ours and ours.process_seconds),
                f"{timing.peak_mb:,.0f}",
            ]
        )
    header = ["tool", "steps", "loop, µs a step", "÷ rlexp", "process, s", "÷ rlexp", "peak MB"]
    print_table(f"{name}: {workload.title}", header, rows)


def compare_study(tools: list[str], repeats: int, scale: float) -> None:
    settings = WORKLOADS["A"].scaled(scale)
    jobs = {}
    if "rlexp" in tools:
        jobs["rlexp"] = partial(time_rlexp_study, settings)
    if "sb3" in tools:
        timed = f"{len(CORES)} at once timed, then scaled by {STUDY_RUNS / len(CORES):g}"
        jobs[f"{TOOLS['sb3']}: {timed}"] = partial(time_sb3_study, settings)
    seconds = {label: median(runs) for label, runs in repeat(jobs, repeats).items()}
    rows = [[label, f"{s:,.1f}", ratio(s, seconds.get("rlexp"))] for label, s in seconds.items()]
    title = f"study: {STUDY_RUNS} runs of workload A, {len(CORES)} at a time, with rlexp's report"
    print_table(title, ["tool", "seconds", "÷ rlexp"], rows)


def compare_swept(scale: float) -> None:
    """What one more run of A adds to a sweep on one core, beside rejax's bare loop."""
    settings, seconds = WORKLOADS["A"].scaled(scale), {}
    for runs in (2, 12):
        sweep = {"seed": f"range({runs})", "hydra.sweep.dir": "sweep"}
        with TemporaryDirectory() as name:
            folder = Path(name)
            seconds[runs] = execute(rlexp_command(settings | sweep, "-m"), folder, CORES[-1:])[0]
            files = next(folder.rglob("run.json")).parent.rglob("*")
            megabytes = sum(path.stat().st_size for path in files if path.is_file()) / 1e6
    ours, peer = (
        (seconds[12] - seconds[2]) / 10,
        time_run(peer_command("rejax", settings), CORES[-1:]),
    )
    theirs = peer.loop_us * peer.steps / 1e6
    row = ["A", f"{ours:.2f}", f"{megabytes:.2f}", f"{theirs:.2f}", f"{ours / theirs:.0%}"]
    print_table("swept", ["workload", "seconds", "MB", "rejax's loop, s", "share of it"], [row])


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def main() -> None:
    known = [*WORKLOADS, "study", "swept"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=known, help=f"of {', '.join(known)}")
    parser.add_argument("--tools", nargs="+", default=list(TOOLS), choices=list(TOOLS))
    parser.add_argument("--repeats", type=int, default=1, help="runs to take the median of")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the steps, for a trial")
    parser.add_argument("--cores", type=int, default=1, choices=(1, 2), help="for each run")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(known):
        parser.error(f"no workload {', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    if args.repeats < 1 or not 0 < args.scale < math.inf:
        parser.error("--repeats and --scale must be positive")

    print(f"{cpu_name()}, Python {platform.python_version()}. Cores a run: {args.cores}.")
    print(f"Median of {args.repeats}, at {args.scale:.0%} of the steps.", flush=True)
    for name in args.workloads:
        log(name)
        if name == "study":
            compare_study(args.tools, args.repeats, args.scale)
        elif name == "swept":
            compare_swept(args.scale)
        else:
            compare(name, args.tools, args.repeats, args.scale, args.cores)


if __name__ == "__main__":
    main()
