"""What the sweep.json files ask of the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlexp.analysis.settings import DEFAULT_MARGIN
from rlexp.runs.folder import read_mapping
from rlexp.search.record import Search, is_mid_search, is_search


@dataclass(frozen=True)
class Seeding:
    """How a sweep came by its seeds."""

    folder: Path
    max_seeds: int | None = None  # with seed=auto
    looks: tuple[int, ...] = ()  # the seed counts at which verdicts are, or once were, given
    extended_from: tuple[int, ...] = ()  # its seed count each time that it was given more
    changed: tuple[str, ...] = ()  # what a resume changed once there were results


@dataclass
class Plan:
    names: list[str] = field(default_factory=list)
    varied: list[str] = field(default_factory=list)
    jobs: list[Path] = field(default_factory=list)
    seedings: dict[Path, Seeding] = field(default_factory=dict)  # by run
    wishes: dict[str, Any] = field(default_factory=dict)  # the report's settings
    margins: list[Any] = field(default_factory=list)  # each one that some sweep has
    searches: dict[Path, Search] = field(default_factory=dict)  # that chose the sweeps' settings

    def add(self, folder: Path, is_whole: bool) -> None:
        """Even for a few of a sweep's runs, it matters how often they were looked at."""
        sweep = read_mapping(folder / "sweep.json")
        past = [tuple(sweep.get(key) or ()) for key in ("looks", "extended_from", "changed")]
        jobs = [(folder / name).resolve() for name in sweep.get("runs") or []]
        self.seedings |= dict.fromkeys(jobs, Seeding(folder, sweep.get("max_seeds"), *past))
        if is_whole and is_search(folder):
            self.searches[folder] = Search.read(folder)
        if is_whole:
            self.names += [sweep["name"]] if sweep.get("name") else []
            self.varied += sweep.get("varied") or []
            self.jobs += jobs
            self._add_wishes(sweep.get("report") or {})

    def _add_wishes(self, wishes: dict[str, Any]) -> None:
        for key, wish in wishes.items():
            earlier = self.wishes.get(key)
            if isinstance(earlier, list) and isinstance(wish, list):
                self.wishes[key] = [*earlier, *(item for item in wish if item not in earlier)]
            elif wish and not earlier:
                self.wishes[key] = wish
        if (margin := wishes.get("margin", DEFAULT_MARGIN)) not in self.margins:
            self.margins.append(margin)
        if len(self.margins) > 1:  # or the order of the folders would decide verdicts
            self.wishes["margin"] = DEFAULT_MARGIN


def read_plan(folders: Sequence[Path], runs: Sequence[Path]) -> Plan:
    """From the sweeps that hold `runs`."""
    plan, roots = Plan(), [folder.resolve() for folder in folders]
    as_typed = {parent.resolve(): parent for run in runs for parent in run.parents}
    for parent in dict.fromkeys(parent for run in runs for parent in run.resolve().parents):
        if (parent / "sweep.json").exists():
            plan.add(as_typed.get(parent, parent), any(map(parent.is_relative_to, roots)))
    plan.searches |= {folder: Search.read(folder) for folder in filter(is_mid_search, folders)}
    return plan
