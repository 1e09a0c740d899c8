"""What the report says of a search: its winners, its warnings, and a row for each trial."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rlexp.analysis.cautions import OF_THE_TASK
from rlexp.analysis.exports import Row
from rlexp.analysis.names import Names
from rlexp.analysis.reading import RunResults
from rlexp.analysis.table import Table
from rlexp.analysis.text import listing, number, plural, printable
from rlexp.core.plugins import user_modules
from rlexp.core.shell import command_line
from rlexp.runs.folder import read_mapping
from rlexp.search import race
from rlexp.search.ranges import written
from rlexp.search.record import Method, Search, Trial

_WHERE = {"bottom": "at the bottom of", "top": "at the top of", "outside": "outside"}
_METRICS = {"return": "final return", "auc": "AUC"}


@dataclass
class Tuned:
    """One method's part of a search."""

    folder: Path
    search: Search
    method: Method

    @cached_property
    def name(self) -> str:
        return printable(self.method.name)

    @cached_property
    def scores(self) -> dict[int, float]:
        return race.scores(self.method)

    @cached_property
    def first_scores(self) -> dict[int, float]:
        """On the seeds that every trial ran on, which is the fair way to draw them together."""
        return race.scores(self.method, first=self.search.tune.seeds[0])

    @cached_property
    def winner(self) -> Trial:
        """Or the leader, while the search goes on."""
        return race.ranking(self.method)[0]

    @property
    def best_file(self) -> Path:
        return self.folder / "best" / f"{self.method.stem}.yaml"

    def values_of(self, trial: Trial) -> dict:
        return trial.values or self.method.preset

    @property
    def edges(self) -> dict[str, str]:
        """The end of its range that each of the winner's settings lies at, if any."""
        ends = {k: self.method.space[k].edge_of(v) for k, v in self.values_of(self.winner).items()}
        return {key: end for key, end in ends.items() if end}

    @property
    def score_label(self) -> str:
        measures = " and ".join(_METRICS[metric] for metric in self.search.tune.metrics)
        label = f"mean of {measures}" if self.search.tune.metrics[1:] else measures
        return f"share of runs beaten in {label}" if self.search.envs[1:] else label

    def outcome(self, names: Names) -> str:
        winner, name, score = self.winner, names(self.name), self.scores
        ran = sum(bool(trial.scores or trial.error) for trial in self.method.trials)
        who = f"trial {winner.number}" if winner.number else "the preset"
        lead = f"{name}: {who} won among {plural(ran, 'trial')}"
        if not self.search.has_ended:
            lead = f"{name}: {who} leads after {ran} of {plural(self.search.trials, 'trial')}"
        text = f"{lead}, with a score of {number(score[winner.number])}"
        preset = self.method.trials[0]
        if winner.number and 0 in score and len(preset.scores) == len(winner.scores):
            text += f" to the preset's {number(score[0])}"
        return f"{text} on {plural(len(winner.scores), 'tuning seed')}."

    @property
    def command(self) -> str:
        if not self.best_file.exists():
            return ""
        modules = user_modules(read_mapping(self.best_file))
        if "__main__" in modules:  # a notebook's classes, which no shell can reach
            return f"rlexp.train(config={self.best_file.as_posix()!r})"
        imports = [word for module in modules for word in ("--import", module)]
        return printable(command_line(["rlexp", "train", "--config", self.best_file, *imports]))

    def cautions(self, runs: Sequence[RunResults]) -> Iterator[str]:
        values, space = self.values_of(self.winner), self.method.space
        edges = [
            f"{key}={written(values[key])} {_WHERE[end]} {space[key]}"
            for key, end in self.edges.items()
        ]
        if edges and self.search.has_ended:
            yield printable(
                f"The winner for {self.name} lies on the edge of its range, so a wider one may do "
                f"better: {listing(edges, most=len(edges), separator='; ')}."
            )
        if of_the_task := [key for key in space if key.startswith(OF_THE_TASK)]:
            yield printable(
                f"The search varied {listing(of_the_task)}, so it may have picked an easier task, "
                "unless eval.env holds that fixed."
            )
        if errors := Counter(trial.error for trial in self.method.trials if trial.error):
            preset = ", the preset among them" if self.method.trials[0].error else ""
            yield printable(
                f"{errors.total()} of {plural(len(self.method.trials), 'trial')} of {self.name} "
                f"failed{preset}. One cause: {errors.most_common(1)[0][0]}"
            )
        final = [
            run.code or {} for run in runs if run.seeding and run.seeding.folder == self.folder
        ]
        for module, seen in self.search.code.items():
            if len({*seen, *(code[module] for code in final if module in code)}) > 1:
                yield printable(
                    f"{module} was edited after the search began, so the winners were chosen on "
                    "other code than some of these runs had. Search again."
                )


def tuned_methods(searches: dict[Path, Search]) -> list[Tuned]:
    """Those that have a score to show."""
    found = (Tuned(folder, s, method) for folder, s in searches.items() for method in s.methods)
    return [tuned for tuned in found if tuned.scores]


def winners_table(methods: list[Tuned], names: Names) -> Table:
    rows = []
    for tuned in methods:
        method, values = tuned.method, tuned.values_of(tuned.winner)
        for key in sorted(method.space, key=lambda key: -method.importance.get(key, 0)):
            share = method.importance.get(key)
            row = {
                "method": names(tuned.name),
                "setting": names(key),
                "range": str(method.space[key]),
                "preset": _shown(method.preset, key),
                "winner": _shown(values, key),
                "importance": "" if share is None else f"{share:.0%}",
                "edge": tuned.edges.get(key, ""),
            }
            rows.append({heading: printable(cell) for heading, cell in row.items()})
    return Table(rows, text=("method", "setting", "range", "edge"))


def _shown(values: dict, key: str) -> str:
    if key not in values:
        return "by env"
    return "unset" if values[key] is None else written(values[key])


def trial_rows(methods: list[Tuned]) -> Iterator[Row]:
    keys = dict.fromkeys(key for tuned in methods for key in tuned.method.space)
    for tuned in methods:
        for trial in tuned.method.trials:
            values = {key: _cell(value) for key, value in tuned.values_of(trial).items()}
            yield {
                "method": tuned.name,
                "trial": trial.number,
                "status": _status(tuned, trial),
                "seeds": len(trial.scores),
                "score": tuned.scores.get(trial.number),
                "first_score": tuned.first_scores.get(trial.number),
                **{key: values.get(key) for key in keys},
                "problem": printable(trial.error),
            }


def _cell(value: object) -> object:
    return written(value) if isinstance(value, list) else value


def _status(tuned: Tuned, trial: Trial) -> str:
    if trial.error or not tuned.search.has_ended:
        return "failed" if trial.error else "waiting" if trial.is_waiting else "scored"
    if trial is tuned.winner:
        return "winner"
    return "finalist" if trial.seeds == tuned.search.tune.seeds[-1] else "dropped"
