"""`rlexp ls`: what ran, when, and how it ended. It reads only the small files of each folder."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any

from rlexp.analysis.reading import flatten
from rlexp.errors import UserError
from rlexp.runs.folder import RunFolder, find_runs, read_mapping
from rlexp.search import race
from rlexp.search.record import RECORD, Search, is_mid_search

_KINDS = {RECORD: "search", "sweep.json": "sweep", "run.json": "run"}  # by the file that tells


@dataclass
class Entry:
    path: str
    kind: str
    date: str  # when it was started, in ISO format
    typed: list[str] | None = None
    status: str = "damaged"
    progress: float = 0.0  # from 0 to 1
    done: int = 0
    total: int = 0
    unit: str = ""  # of those two: steps, episodes or runs
    score: float | None = None
    score_of: str | None = None  # which measure it is or, in a sweep, which group
    error: str | None = None


def list_folder(top: Path) -> list[Entry]:
    """Newest first. A sweep is one entry, unless it is `top`: then its runs follow it."""
    if not top.is_dir():
        raise UserError(f"There is no folder {top}.")
    entries = []
    for parent, children, files in os.walk(top):
        children[:] = sorted(name for name in children if not name.startswith("."))
        if name := next((name for name in _KINDS if name in files), None):
            entries.append(_entry(Path(parent), name))
            if name == "run.json" or Path(parent) != top:
                children.clear()
    return sorted(entries, key=lambda e: (Path(e.path) == top, _moment(e.date)), reverse=True)


def _moment(date: str) -> float:
    return datetime.fromisoformat(date).timestamp()


def _entry(folder: Path, name: str) -> Entry:
    oldest = min(path.lstat().st_mtime for path in (folder, folder / name))
    date = datetime.fromtimestamp(oldest).astimezone().isoformat(timespec="seconds")
    entry = Entry(folder.as_posix(), _KINDS[name], date)
    try:
        if entry.kind == "run":
            _describe_run(entry, RunFolder(folder))
        elif is_mid_search(folder):
            _describe_search(entry, folder)
        else:
            _describe_sweep(entry, folder)
        entry.progress = min(entry.progress or entry.done / max(entry.total, 1), 1)
    except UserError as error:
        entry.status, entry.error = "damaged", str(error)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        entry.status, entry.error = "damaged", f"A file lacks a value or has a bad one: {error}"
    return entry


def _note_origin(entry: Entry, record: dict[str, Any]) -> None:
    """Folders from before these were recorded keep the date of their files."""
    if record.get("started"):
        _moment(record["started"])
        entry.date, entry.typed = record["started"], list(map(str, record["typed"]))


def _budget(config: dict[str, Any], info: dict[str, Any]) -> tuple[int, int, str]:
    unit = "steps" if config.get("steps") else "episodes"
    return int(info.get(unit) or 0), int(config[unit]), unit


def _score(info: dict[str, Any]) -> tuple[float | None, str | None]:
    measured = {
        "final return": (info.get("final") or {}).get("return_mean"),
        "training return": (info.get("final") or info).get("train_return"),
    }
    return next(((float(v), name) for name, v in measured.items() if v is not None), (None, None))


def _describe_run(entry: Entry, run: RunFolder) -> None:
    info = run.info()
    _note_origin(entry, run.job())
    entry.done, entry.total, entry.unit = _budget(run.config(), info)
    entry.score, entry.score_of = _score(info)
    entry.status, entry.error = str(info["status"]), info.get("error")


def _group_name(config: dict[str, Any], varied: list[str]) -> str:
    keys = tuple(f"{key}." for key in varied if key not in ("seed", "label", "algo.name"))
    setting = [f"{key}={value}" for key, value in flatten(config) if f"{key}.".startswith(keys)]
    return ", ".join([config.get("label") or config["algo"]["name"], *setting])


def _describe_sweep(entry: Entry, folder: Path) -> None:
    description = read_mapping(folder / "sweep.json")
    _note_origin(entry, description)
    statuses, shares, envs = Counter[str](), [], set()
    scores: dict[str, list[float]] = defaultdict(list)
    flawed = set()  # groups whose survivors would flatter them
    for run in find_runs(folder):
        config, info = run.config(), run.info()
        statuses[info["status"]] += 1
        done, total, _ = _budget(config, info)
        shares.append(1 if info["status"] in ("finished", "failed") else min(done / total, 1))
        envs.add((config["env"]["name"], config["env"]["id"]))
        group = _group_name(config, description.get("varied") or [])
        if info["status"] == "finished" and (score := _score(info)[0]) is not None:
            scores[group].append(score)
        elif info["status"] == "failed":
            flawed.add(group)
        entry.error = entry.error or info.get("error")
    entry.done, entry.total, entry.unit = statuses["finished"], len(shares), "runs"
    trials = race.planned_runs(Search.read(folder)) if entry.kind == "search" else 0
    entry.done, entry.total = entry.done + trials, entry.total + trials
    entry.progress = (trials + sum(shares)) / entry.total
    means = {group: fmean(values) for group, values in scores.items() if group not in flawed}
    if means and len(envs) == 1:  # scores on different envs can't be ranked
        entry.score_of, entry.score = max(means.items(), key=lambda item: item[1])
    statuses["running"] += RunFolder(folder).is_locked()  # by a search, between its runs too
    gravest = ("running", "interrupted", "unstarted", "failed", "finished")
    entry.status = next((status for status in gravest if statuses[status]), "damaged")
    if entry.status == "unstarted" and len(+statuses) > 1:
        entry.status = "interrupted"


def _describe_search(entry: Entry, folder: Path) -> None:
    """It has no score yet: those of its trials would flatter it."""
    search = Search.read(folder)
    _note_origin(entry, search.sweep)
    runs = (
        search.run_of(model, trial, row)
        for method in search.methods
        for model in search.models(folder, method)
        for trial in method.trials
        for row in trial.rows_awaited
    )
    this_round = sum(run.info()["status"] in ("finished", "failed") for run in runs)
    entry.done, entry.unit = race.spent_runs(search) + this_round, "runs"
    entry.total, entry.error = race.planned_runs(search), search.error or None
    stopped = "failed" if search.error else "interrupted"
    entry.status = "running" if RunFolder(folder).is_locked() else stopped
