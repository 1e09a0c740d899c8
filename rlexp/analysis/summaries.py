"""Each group's results over its seeds, alone and beside other people's numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlexp.analysis.groups import EnvStudy, Group
from rlexp.analysis.metrics import BUILT_IN
from rlexp.analysis.statistics import FEWEST_SEEDS, Estimate, iqm_interval, mean_interval

TOLERANCE = 0.05


class Summary(NamedTuple):
    seeds: int = 0
    mean: Estimate = Estimate(math.nan)
    iqm: Estimate = Estimate(math.nan)
    median: float = math.nan


Summaries = dict[Group, dict[str, Summary]]


@dataclass(frozen=True)
class Reference:
    group: Group
    source: str
    value: float
    steps: int | None
    metric: str
    ours: Summary

    @property
    def our_steps(self) -> int:
        """The budget or, where that was in episodes, the steps of the median run."""
        taken = [run.steps for run in self.group.finished or self.group.runs]
        return int(self.group.config.get("steps") or np.median(taken))

    @property
    def verdict(self) -> str:
        """The book's numbers are single runs of a noisy score: they are shown, not judged."""
        if self.source != "published":
            return ""
        if self.ours.seeds < FEWEST_SEEDS:
            return "no verdict"
        if self.ours.iqm.value > self.value:
            return "better"
        close = self.ours.iqm.value >= self.value - TOLERANCE * abs(self.value)
        return f"within {TOLERANCE:.0%}" if close else "falls short"


def summarise(studies: list[EnvStudy], tested: Sequence[str]) -> Summaries:
    return {
        group: {m: _summary(group.values(m)) for m in metrics}
        for study in studies
        for metrics in [dict.fromkeys([*BUILT_IN, *map(study.metric, tested)])]
        for group in study.groups
    }


def _summary(values: list[float]) -> Summary:
    if not values:
        return Summary()
    median = float(np.median(values))
    return Summary(len(values), mean_interval(values), iqm_interval(values), median)


def match_references(wanted: list[dict[str, Any]], summaries: Summaries) -> list[Reference]:
    return [
        Reference(group, entry["source"], entry["value"], entry.get("steps"), metric, ours[metric])
        for entry in wanted
        for metric in ["eval_return" if entry["source"] == "published" else "train_return"]
        for group, ours in summaries.items()
        if entry["algo"] == group.config["algo.name"]
        and entry["env"] in (group.config["env.name"], group.env)
    ]
