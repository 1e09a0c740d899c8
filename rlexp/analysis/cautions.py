"""What a reader must know before trusting the numbers."""

from collections import Counter
from collections.abc import Iterator

from rlexp.analysis.comparisons import TESTED
from rlexp.analysis.groups import EnvStudy, Group, Pair, comparable, split
from rlexp.analysis.reading import CODE, LAST_EPISODES, RunResults
from rlexp.analysis.sentences import METRIC_NAMES
from rlexp.analysis.text import plural

_NAMES = ("label", "algo.name")


def cautions(runs: list[RunResults], studies: list[EnvStudy]) -> list[str]:
    found = [*_about_runs(runs), *(text for study in studies for text in _about_env(study))]
    return list(dict.fromkeys(found))


def _about_runs(runs: list[RunResults]) -> Iterator[str]:
    finished = [run for run in runs if run.status == "finished"]
    if left_out := Counter(run.status for run in runs if run.status != "finished"):
        counts = ", ".join(f"{count} {status}" for status, count in left_out.items())
        yield f"Statistics leave out {left_out.total()} of {plural(len(runs), 'run')}: {counts}."
    if capped := sum(run.capped for run in finished):
        yield f"In {plural(capped, 'run')}, the last evaluation cut episodes short at its step cap."
    if len({run.versions for run in finished}) > 1:
        yield "The runs come from different software versions; each run.json lists its own."


def _about_env(study: EnvStudy) -> Iterator[str]:
    if study.return_metric == "train_return":
        yield (
            f"{study.name}: not every group was evaluated, so return is the mean of each run's "
            f"last {LAST_EPISODES} training episodes."
        )
    paired = {group for pair in study.pairs for group in pair}
    for group in study.groups:
        if paired and group not in paired:
            yield f"{study.name}: {group.name} is in no comparison: nothing shares its setting."
        for metric in map(study.metric, TESTED):
            lacking = len(group.finished) - len(group.values(metric))
            if lacking and (metric != "bias" or group.values(metric)):
                count = plural(lacking, "finished run")
                yield f"{study.name}: {count} of {group.name} recorded no {METRIC_NAMES[metric]}."
    for pair in study.pairs:
        if hidden := _hidden_differences(pair):
            first, second = map(study.contender, pair)
            yield f"{study.name}: {first} and {second} also differ in {hidden}."
    if study.crossed:
        yield from _hidden_changes(study)
    yield from _about_code(study)
    yield from _about_values(study)


def _about_code(study: EnvStudy) -> Iterator[str]:
    for key in dict.fromkeys(k for g in study.groups for k in g.config if k.startswith(CODE)):
        versions = dict.fromkeys(str(g.config[key]) for g in study.groups if key in g.config)
        module = key.removeprefix(CODE)
        if len(versions) > 1:
            yield (
                f"{study.name}: the module {module} differs between runs ({', '.join(versions)}), "
                "so its versions are not pooled."
            )
        for version in versions:
            if "+" in version:
                yield f"{study.name}: {module} was edited in the middle of some runs ({version})."


def _about_values(study: EnvStudy) -> Iterator[str]:
    for group in study.groups:
        for reason in dict.fromkeys(run.bias_missing for run in group.finished if run.bias_missing):
            yield f"{study.name}: the bias of {group.name} wasn't measured: {reason.rstrip('.')}."
    for pair in study.pairs:
        measured = all(any("bias" in run.final for run in group.finished) for group in pair)
        if measured and not comparable(pair, "bias"):
            ours, theirs = (" and ".join(sorted(group.units)) for group in pair)
            yield (
                f"{study.name}: no verdict on bias or other values between {pair.group.name} and "
                f"{pair.baseline.name}, since their units differ ({ours} against {theirs})."
            )


def _hidden_differences(pair: Pair) -> str:
    ours, theirs = pair.group.config, pair.baseline.config
    return ", ".join(
        f"{key} ({ours.get(key, 'unset')} against {theirs.get(key, 'unset')})"
        for key in ours | theirs
        if ours.get(key) != theirs.get(key) and not _is_shown(key, pair)
    )


def _is_shown(key: str, pair: Pair) -> bool:
    """Whether the names and settings of the two groups already tell of this difference."""
    if key in _NAMES or key in pair.setting or key.startswith(CODE):
        return True
    if not key.startswith("algo.") or pair.group.method == pair.baseline.method:
        return False
    if any("label" in group.config for group in pair):
        return True
    # Switches, and keys that only one has, make an algorithm what it is. A number is a choice.
    return not all(isinstance(group.config.get(key), int | float) for group in pair)


def _hidden_changes(study: EnvStudy) -> Iterator[str]:
    """Keys that move with the settings, and so share the credit for any trend."""
    for groups in split(study.groups, lambda group: group.method).values():
        shown = dict.fromkeys(key for group in groups for key in group.setting)
        keys = dict.fromkeys(key for group in groups for key in group.config)
        shown_elsewhere = [*shown, *(key for key in keys if key.startswith(CODE))]
        if hidden := [key for key in keys if key not in shown_elsewhere and _varies(key, groups)]:
            yield f"{study.name}: changing {', '.join(shown)} also changes {', '.join(hidden)}."


def _varies(key: str, groups: list[Group]) -> bool:
    return len({group.config.get(key) for group in groups}) > 1
