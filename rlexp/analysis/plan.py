"""What the sweep.json files ask of the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlexp.runs.folder import read_mapping


@dataclass(frozen=True)
class Seeding:
    """How a sweep came by its seeds."""

    folder: Path
    max_seeds: int | None = None  # with seed=auto
    looks: tuple[int, ...] = ()  # the seed counts at which verdicts are, or once were, given
    extended_from: tuple[int, ...] = ()  # its seed count each time that it was given more


@dataclass
class Plan:
    names: list[str] = field(default_factory=list)
    varied: list[str] = field(default_factory=list)
    jobs: dict[Path, Seeding] = field(default_factory=dict)
    wishes: dict[str, Any] = field(default_factory=dict)  # the report's settings

    def add(self, folder: Path) -> None:
        sweep = read_mapping(folder / "sweep.json")
        self.names += [sweep["name"]] if sweep.get("name") else []
        self.varied += sweep.get("varied") or []
        counts = [tuple(sweep.get(key) or ()) for key in ("looks", "extended_from")]
        seeding = Seeding(folder, sweep.get("max_seeds"), *counts)
        self.jobs |= {(folder / name).resolve(): seeding for name in sweep.get("runs") or []}
        for key, wish in (sweep.get("report") or {}).items():
            earlier = self.wishes.get(key)
            if isinstance(earlier, list) and isinstance(wish, list):
                self.wishes[key] = [*earlier, *(item for item in wish if item not in earlier)]
            elif wish and not earlier:
                self.wishes[key] = wish


def read_plan(folders: Sequence[Path], runs: Sequence[Path]) -> Plan:
    """From the sweeps that hold `runs`, as far as they lie within `folders`."""
    plan = Plan()
    parents = {
        parent.resolve(): parent
        for run in runs
        for parent in run.parents
        if any(map(parent.is_relative_to, folders))
    }
    for parent in parents.values():
        if (parent / "sweep.json").exists():
            plan.add(parent)
    return plan
