"""From run folders to verdicts. It draws nothing, so a sweep can ask it between rounds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlexp.analysis.comparisons import compare
from rlexp.analysis.groups import organise
from rlexp.analysis.metrics import BUILT_IN, is_column
from rlexp.analysis.plan import read_plan
from rlexp.analysis.reading import read_runs
from rlexp.analysis.scores import score
from rlexp.analysis.settings import ReportSettings
from rlexp.errors import UserError, suggest
from rlexp.runs.folder import find_runs
from rlexp.search.record import is_mid_search


class Findings:
    """On all runs below `folders`. What is `asked` goes before the sweeps' own `report` keys."""

    def __init__(
        self, folders: Sequence[Path], asked: Mapping[str, Any], q_traces: bool = True
    ) -> None:
        with_runs = [folder for folder in folders if not is_mid_search(folder)]
        found = [run.path for folder in with_runs for run in find_runs(folder)]
        self.plan = read_plan(folders, found)
        self.margins_differ = len(self.plan.margins) > 1 and "margin" not in asked
        self.settings = chosen = _layered(self.plan.wishes, asked)
        tested_columns = [name for name in chosen.metrics if is_column(name)]
        self.columns = list(dict.fromkeys([*tested_columns, *chosen.columns]))
        self.runs = read_runs(found, self.plan, self.columns, q_traces)
        if "metrics" in asked:
            self._require(tested_columns, also=["return", *BUILT_IN])
        sweeps_own = self.plan.wishes.get("columns", [])
        self._require([c for c in chosen.columns if c not in sweeps_own], also=[])
        self.studies = organise(self.runs, self.plan, asked.get("baseline"))
        for study in self.studies:
            score(study)
        self.comparisons = compare(self.studies, chosen)

    def _require(self, columns: Sequence[str], also: list[str]) -> None:
        known = {column for run in self.runs for column in run.train_columns}
        for column in columns:
            if column not in known:
                hint = suggest(column, [*also, *known]) or "These runs recorded none."
                raise UserError(f"No run's train.csv has a column {column}. {hint}")


def _layered(wishes: Mapping[str, Any], asked: Mapping[str, Any]) -> ReportSettings:
    """Columns and names add to the sweep's. Anything else replaces it."""
    own = ReportSettings.checked(wishes)
    new = ReportSettings.checked({"metrics": own.metrics, **asked})
    changes = {key: getattr(new, key) for key in asked}
    added = {"columns": [*own.columns, *new.columns], "names": own.names | new.names}
    return own.model_copy(update=changes | added)
