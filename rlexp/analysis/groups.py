"""Finds what varies, pools the seeds, and pairs each group with its baseline."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from rlexp.analysis.metrics import RETURNS, TRAIN_COLUMN, is_column
from rlexp.analysis.plan import Plan, Seeding
from rlexp.analysis.reading import CODE, Config, RunResults, Value
from rlexp.analysis.units import VALUES
from rlexp.errors import UserError, suggest

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
_UNDER_WAY = ("unstarted", "running", "interrupted")


@dataclass(eq=False)
class Group:
    """Runs that differ in nothing but the seed."""

    env: str
    method: str
    setting: Config
    runs: list[RunResults]  # in the order of their seeds
    scores: dict[str, dict[int, float]] = field(default_factory=dict)  # by metric, then by seed
    span: int = 0  # the steps that its auc is taken over

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.method, describe(self.setting)]))

    @property
    def config(self) -> Config:
        return self.runs[0].config

    @property
    def is_one_of_several_versions(self) -> bool:
        return any(key.startswith(CODE) for key in self.setting)

    @cached_property
    def finished(self) -> list[RunResults]:
        return [run for run in self.runs if run.status == "finished"]

    @cached_property
    def diverged(self) -> list[RunResults]:
        return [run for run in self.runs if run.diverged]

    @property
    def unfinished(self) -> int:
        """The runs that the statistics leave out."""
        return len(self.runs) - len(self.finished) - len(self.diverged)

    @cached_property
    def ended(self) -> int:
        """How many seeds it has, up to the first whose result is still to come."""
        waiting = (i for i, run in enumerate(self.runs) if run.status in _UNDER_WAY)
        return next(waiting, len(self.runs))

    @cached_property
    def seedings(self) -> set[Seeding | None]:
        return {run.seeding for run in self.runs}

    @cached_property
    def units(self) -> set[str]:
        """Of its values. Only old runs that scaled their rewards, beside new ones, make it two."""
        return {run.units for run in self.finished or self.runs}

    def by_seed(self, metric: str, first: int | None = None) -> dict[int, float]:
        """The scores of all its seeds, or of the `first` few."""
        scores = self.scores.get(metric, {})
        if first is None or first >= len(self.runs):
            return scores
        return {run.seed: scores[run.seed] for run in self.runs[:first] if run.seed in scores}

    def is_fair_on(self, metric: str) -> bool:
        """Only a return has a worst value. On the rest, just the lucky seeds would be left."""
        return metric in RETURNS or not self.diverged

    def values(self, metric: str) -> list[float]:
        return list(self.by_seed(metric).values())


class Pair(NamedTuple):
    group: Group
    baseline: Group

    @property
    def setting(self) -> Config:
        return self.baseline.setting | self.group.setting


@dataclass
class EnvStudy:
    """All groups on one env."""

    name: str
    groups: list[Group]
    pairs: list[Pair]
    crossed: bool  # methods meet at equal settings; if not, each group counts as a method

    @cached_property
    def return_metric(self) -> str:
        """One kind for the whole env: an evaluation is never set against training episodes."""
        finished = [group.finished for group in self.groups if group.finished]
        evaluated = all(any("eval_return" in run.final for run in runs) for runs in finished)
        return "eval_return" if evaluated else "train_return"

    def metric(self, name: str) -> str:
        """The key of the scores that a name in `report.metrics` stands for."""
        if is_column(name):
            return TRAIN_COLUMN + name
        return self.return_metric if name == "return" else name

    def contender(self, group: Group) -> str:
        return group.method if self.crossed else group.name

    def shared_setting(self, pair: Pair) -> Config:
        return pair.setting if self.crossed else {}

    @cached_property
    def contests(self) -> dict[str, list[Group]]:
        """At each setting, the baseline and all that meet it there."""
        contests: dict[str, dict[Group, None]] = defaultdict(dict)
        for pair in self.pairs:
            contests[describe(self.shared_setting(pair))] |= dict.fromkeys(reversed(pair))
        paired = {group for pair in self.pairs for group in pair}
        for group in self.groups:
            if group not in paired:
                contests[describe(group.setting) if self.crossed else ""][group] = None
        return {setting: list(groups) for setting, groups in contests.items()}

    @cached_property
    def swept_numbers(self) -> dict[str, list[float]]:
        values: dict[str, set[Value]] = defaultdict(set)
        for group in self.groups:
            for key, value in group.setting.items():
                values[key].add(value)
        return {
            key: sorted(map(float, seen))
            for key, seen in values.items()
            if len(seen) > 1 and not any(isinstance(value, str) for value in seen)
        }


def comparable(groups: Iterable[Group], metric: str) -> bool:
    return metric not in VALUES or len({units for g in groups for units in g.units}) == 1


def by_units(study: EnvStudy, groups: Iterable[Group], metric: str) -> dict[str, list[Group]]:
    """The groups that may share an axis, under their units if the env has several."""
    if comparable(study.groups, metric):
        return {"": list(groups)}
    return split((g for g in groups if len(g.units) == 1), lambda group: min(group.units))


def describe(setting: Config) -> str:
    return ", ".join(f"{key}={value}" for key, value in setting.items())


def contenders(studies: list[EnvStudy]) -> list[str]:
    return list(dict.fromkeys(s.contender(group) for s in studies for group in s.groups))


def spans_a_decade(values: Sequence[float]) -> bool:
    """Such a sweep is geometric, and is fitted and drawn on a log scale."""
    return min(values) > 0 and max(values) / min(values) > 9.999


def split(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return dict(parts)


def shown_keys(studies: list[EnvStudy], varied: Sequence[str]) -> list[str]:
    """The keys that tables give a column: all that were swept or that move with a setting."""
    groups = [group for study in studies for group in study.groups]
    shown = [key for group in groups for key in group.setting]
    keys = dict.fromkeys(key for group in groups for key in group.config)
    swept = tuple(f"{key}." for key in varied)
    shown += [key for key in keys if f"{key}.".startswith(swept) and varies(key, groups)]
    if not any(key == "preset" or key.endswith(".name") for g in groups for key in g.setting):
        for alike in split(groups, lambda group: (group.env, group.method)).values():
            shown += [key for key in keys if varies(key, alike) and not key.startswith(CODE)]
    named = {"label", "env.name", "env.id", "" if "label" in keys else "algo.name"}
    named -= {key for group in groups for key in group.setting}
    return [key for key in dict.fromkeys(shown) if key not in named]


def varies(key: str, groups: list[Group]) -> bool:
    return len({group.config.get(key) for group in groups}) > 1


def organise(runs: list[RunResults], plan: Plan, baseline: str | None = None) -> list[EnvStudy]:
    """Marks repeated runs as duplicates, and groups the rest."""
    readable = [run for run in runs if run.env]
    _add_code_to_configs(readable)
    _mark_duplicates(readable)
    distinct = [run for run in readable if run.status != "duplicate"]
    methods = list(dict.fromkeys(run.method for run in distinct))
    if not plan.jobs:
        methods.sort(key=lambda method: (method != "dqn", method))
    by_env = {
        env: _group(env, env_runs, methods, plan.varied)
        for env, env_runs in split(distinct, lambda run: run.env).items()
    }
    names = {name for groups in by_env.values() for g in groups for name in (g.method, g.name)}
    if baseline is not None and baseline not in names:
        raise UserError(f"No method is called {baseline}. {suggest(baseline, names)}")
    preference = [baseline, plan.wishes.get("baseline"), *methods]
    return [_pair(env, groups, preference) for env, groups in by_env.items()]


def _add_code_to_configs(runs: list[RunResults]) -> None:
    """A module's version counts as a setting. A run that recorded none joins its fellows."""
    for alike in split(runs, lambda run: frozenset(run.config.items())).values():
        known = [run.code for run in alike if run.code is not None]
        one_version = all(code == known[0] for code in known)
        for run in alike if known else []:
            code = run.code
            if code is None and (one_version or run.status != "finished"):
                code = known[-1]
            elif code is None:
                code = dict.fromkeys(known[-1], "unknown")
            run.config = run.config | {CODE + module: mark for module, mark in code.items()}


def _mark_duplicates(runs: list[RunResults]) -> None:
    for twins in split(runs, lambda run: (run.seed, frozenset(run.config.items()))).values():
        kept = max(twins, key=lambda run: (run.status == "finished", run.steps))
        for run in twins:
            if run is not kept:
                run.status, run.problem = "duplicate", f"Same config and seed as {kept.name}."


def _group(env: str, runs: list[RunResults], methods: list[str], varied: list[str]) -> list[Group]:
    pools = list(split(runs, lambda run: frozenset(run.config.items())).values())
    keys = _setting_keys([pool[0] for pool in pools], varied)
    groups = []
    for method, of_method in split(pools, lambda pool: pool[0].method).items():
        # A key that a method never has matches any value. One that it has only at times is null.
        own = [key for key in keys if any(key in pool[0].config for pool in of_method)]
        for pool in of_method:
            setting = {key: pool[0].config.get(key, "null") for key in own}
            groups.append(Group(env, method, setting, sorted(pool, key=lambda run: run.seed)))
    first_seen = list(dict.fromkeys(value for g in groups for value in g.setting.values()))

    def order(group: Group) -> tuple[list[float], int]:
        values = [group.setting.get(key, float("inf")) for key in keys]
        ranks = [first_seen.index(v) if isinstance(v, str) else v for v in values]
        return ranks, methods.index(group.method)

    return sorted(groups, key=order)


def _setting_keys(examples: list[RunResults], varied: list[str]) -> list[str]:
    """Just enough keys to tell a method's configs apart. A preset stands for all that it sets."""

    def count_distinct(keys: list[str]) -> int:
        return len({(run.method, *map(run.config.get, keys)) for run in examples})

    candidates = sorted(
        dict.fromkeys(key for run in examples for key in run.config),
        key=lambda key: (
            key not in varied,
            key.startswith(CODE),
            key != "preset",
            not key.endswith(".name"),
            "." in key,
        ),
    )
    keys: list[str] = []
    for key in candidates:
        if count_distinct([*keys, key]) > count_distinct(keys):
            keys.append(key)
    return keys


def _pair(env: str, groups: list[Group], preference: list[str | None]) -> EnvStudy:
    anchor = next(g for wanted in preference for g in groups if wanted in (g.method, g.name))
    groups = [
        group
        for same_setting in split(groups, lambda group: describe(group.setting)).values()
        for group in sorted(same_setting, key=lambda group: group.method != anchor.method)
    ]
    pairs = [
        Pair(group, baseline)
        for group in groups
        for baseline in groups
        if group.method != anchor.method == baseline.method
        and all(group.setting.get(key, value) == value for key, value in baseline.setting.items())
    ]
    if pairs:
        return EnvStudy(env, groups, pairs, crossed=True)
    others = [group for group in groups if group is not anchor]
    return EnvStudy(env, [anchor, *others], [Pair(g, anchor) for g in others], crossed=False)
