"""Gives a sweep more seeds: those that `resume` names, or rounds of them for seed=auto.

A new run copies the config.yaml of an earlier one, whatever the YAML files say by now.
"""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override

from rlexp.analysis.findings import Findings
from rlexp.analysis.more_seeds import next_round
from rlexp.analysis.sequential import planned_looks
from rlexp.analysis.statistics import FEWEST_SEEDS
from rlexp.analysis.text import plural
from rlexp.config.arguments import key_of
from rlexp.core.plugins import user_modules
from rlexp.errors import UserError
from rlexp.launch.jobs import MAX_JOBS, unique_name
from rlexp.launch.pool import Results, Work
from rlexp.launch.resuming import prepare_resume
from rlexp.runs.folder import RunFolder, find_runs, read_mapping, write_json

Launch = Callable[[Work], Results]


class SweepFolder:
    """A sweep's sweep.json, and its runs gathered by all but their seed."""

    def __init__(self, path: Path) -> None:
        if not (path / "sweep.json").exists():
            raise UserError(f"{path} isn't a sweep's own folder: it has no sweep.json.")
        self.path, self.description = path, read_mapping(path / "sweep.json")
        self.description.pop("format", None)
        alike: dict[str, dict[int, RunFolder]] = {}
        self.fellows: dict[Path, dict[int, RunFolder]] = {}  # of each run, by seed
        for run in find_runs(path):
            config = run.config()
            seed = config.pop("seed")
            self.fellows[run.path] = alike.setdefault(repr(config), {})
            self.fellows[run.path][seed] = run
        self.groups = list(alike.values())

    def update(self, **changes: Any) -> None:
        self.description |= changes
        write_json(self.path / "sweep.json", self.description)

    def require_room(self, seeds: int) -> None:
        if seeds * len(self.groups) > MAX_JOBS:
            raise UserError(f"That could make more than {MAX_JOBS:,} jobs. Give it fewer seeds.")

    def add(self, wanted: Iterable[tuple[dict[int, RunFolder], Iterable[int]]]) -> list[RunFolder]:
        """Makes a folder for each of the seeds that its group lacks."""
        names, added = list(self.description.get("runs") or []), []
        taken = {name.casefold() for name in (*names, *map(self._name, self.fellows))}
        for group, seeds in wanted:
            model = group[min(group)]
            config, job = model.config(), model.job()
            for seed in (seed for seed in seeds if seed not in group):
                name = unique_name(_renamed(self._name(model.path), seed), taken)
                (self.path / name).mkdir(exist_ok=True)
                added.append(run := RunFolder(self.path / name))
                if (model.path / "job.json").exists():
                    others = [o for o in job["overrides"] if key_of(o) != "seed"]
                    own = {"num": len(names), "overrides": [*others, f"seed={seed}"]}
                    run.update_job(**job | own)
                run.write_config(config | {"seed": seed})
                group[seed], self.fellows[run.path] = run, group
                names.append(name)
                taken.add(name.casefold())
        self.update(runs=names)
        return added

    def _name(self, run: Path) -> str:
        return run.relative_to(self.path).as_posix()


def _renamed(name: str, seed: int) -> str:
    renamed, found = re.subn(r"(?<![\w.])seed=\d+(?=[^/]*$)", f"seed={seed}", name)
    return renamed if found else f"seed={seed}" if name == "run" else f"{name},seed={seed}"


def extend(sweep: SweepFolder, seeds: Sequence[int]) -> list[RunFolder]:
    """Gives every group these seeds. From then on, the sweep adds none by itself."""
    if all(seed in group for group in sweep.groups for seed in seeds):
        return []
    sweep.update(max_seeds=None, **_after_a_look(sweep))
    return sweep.add((group, seeds) for group in sweep.groups)


def continue_automatically(sweep: SweepFolder, max_seeds: int) -> None:
    """Plans the looks up to `max_seeds`, beside those that the sweep has had."""
    if max_seeds == sweep.description.get("max_seeds"):
        return
    past, fewest = _after_a_look(sweep), min(map(len, sweep.groups))
    ahead = [count for count in planned_looks(max_seeds) if count >= fewest]
    looks = sorted(count for count in {*past["looks"], *ahead} if count <= max_seeds)
    sweep.update(**past | {"max_seeds": max_seeds, "looks": looks})


def _after_a_look(sweep: SweepFolder) -> dict[str, list[int]]:
    """What sweep.json must remember of the report that the user has seen."""
    past = {key: list(sweep.description.get(key) or []) for key in ("looks", "extended_from")}
    seen = max(sum(run.info()["status"] == "finished" for run in g.values()) for g in sweep.groups)
    if seen and seen not in past["extended_from"]:
        past["extended_from"].append(seen)
    if seen >= FEWEST_SEEDS:
        past["looks"] = sorted({*past["looks"], seen})
    return past


def note_changes(folder: Path, overrides: Sequence[str]) -> None:
    """So that the report can say what was chosen after its results had been seen."""
    if (folder / "sweep.json").exists():
        sweep = SweepFolder(folder)
        sweep.update(
            changed=list(dict.fromkeys([*sweep.description.get("changed", []), *overrides]))
        )


def run_rounds(folder: Path, work: Work, launch: Launch, here: bool) -> Results:
    """Runs `work`. With seed=auto, more rounds follow until all is decided or at `max_seeds`."""
    results = launch(work) if work else {}
    description = folder / "sweep.json"
    if not (description.exists() and read_mapping(description).get("max_seeds")):
        return results
    sweep = SweepFolder(folder)
    while added := _add_round(sweep):
        modules = {module for run in added for module in user_modules(run.config())}
        with env_override(added[0].job()["env_set"]):
            work = prepare_resume(added, [], sorted(modules), here)  # as trusted as their models
        results |= launch(work)
    return results


def _add_round(sweep: SweepFolder) -> list[RunFolder]:
    findings = Findings([sweep.path], {}, q_traces=False)
    if any(r.status not in ("finished", "missing") and not r.diverged for r in findings.runs):
        return []  # whatever stopped these would stop the next ones too
    wanted = next_round(findings.comparisons)
    short = [g for s in findings.studies for g in s.groups if len(g.runs) < FEWEST_SEEDS]
    wanted = dict.fromkeys(short, FEWEST_SEEDS) | wanted
    plans = []
    for group, count in wanted.items():
        fellows = sweep.fellows[group.runs[0].path]
        plans.append((fellows, range(max(fellows) + 1, max(fellows) + 1 + count - len(fellows))))
    if added := sweep.add(plans):
        undecided = sum(not c.is_decided for c in findings.comparisons)
        print(
            f"{undecided} of {plural(len(findings.comparisons), 'comparison')} undecided. "
            f"Going on to {max(wanted.values())} seeds in {plural(len(wanted), 'group')}.",
            file=sys.stderr,
        )
    return added
