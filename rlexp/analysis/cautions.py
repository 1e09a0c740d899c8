"""What a reader must know before trusting the numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rlexp.analysis.comparisons import SEEDS_FOR_EQUIVALENCE
from rlexp.analysis.findings import Findings
from rlexp.analysis.groups import EnvStudy, Group, Pair, comparable, split, varies
from rlexp.analysis.metrics import RETURNS, label
from rlexp.analysis.plan import Plan
from rlexp.analysis.reading import CODE, LAST_EPISODES, RunResults
from rlexp.analysis.statistics import ALPHA
from rlexp.analysis.text import listing, number, plural, printable
from rlexp.analysis.units import VALUES

_NAMES = ("label", "algo.name")
OF_THE_TASK = ("env.kwargs", "env.wrappers", "env.max_episode_steps")


def cautions(findings: Findings) -> list[str]:
    """The gravest come first, since the page folds the rest away."""
    studies, tested = findings.studies, findings.settings.metrics
    found = [
        *(text for study in studies for text in _about_divergence(study, tested)),
        *_about_looks(findings.runs),
        *_about_runs(findings.runs),
        *_about_margins(findings),
        *(text for study in studies for text in _about_env(study, tested, findings.plan)),
    ]
    return list(dict.fromkeys(found))


def _named(runs: list[RunResults]) -> str:
    return listing([run.name for run in runs], separator="; ")


def _about_divergence(study: EnvStudy, tested: Sequence[str]) -> Iterator[str]:
    unranked = [label(m) for m in map(study.metric, tested) if m not in RETURNS]
    for group in study.groups:
        if group.diverged:
            yield (
                f"{study.name}: {len(group.diverged)} of {plural(len(group.runs), 'seed')} of "
                f"{group.name} diverged ({_named(group.diverged)}). Each counts as an "
                "untrained policy, or as the worst run if that is lower."
                + (f" It gets no verdict on {listing(unranked)}." if unranked else "")
            )


def _about_margins(findings: Findings) -> Iterator[str]:
    if findings.margins_differ:
        yield "These sweeps have different margins, so the default is used. Choose with --margin."
    equivalent = [c for c in findings.comparisons if c.verdict == "equivalent" and not c.trend]
    for c in equivalent:
        if c.p_holm < ALPHA:
            yield (
                f"{c.env}: {c.method} does differ from {c.baseline} in {label(c.metric)} "
                f"({number(c.method_value)} against {number(c.baseline_value)}), but by less than "
                f"the margin of {number(c.margin)}. Each measure can have a margin of its own."
            )
    if equivalent and (fewest := min(c.seeds for c in equivalent)) < SEEDS_FOR_EQUIVALENCE:
        yield (
            f"An “equivalent” rests on only {fewest} seeds, which can all miss a failure that "
            f"strikes up to {1 - ALPHA ** (1 / fewest):.0%} of seeds. Add seeds to rule that out."
        )


def _about_looks(runs: list[RunResults]) -> Iterator[str]:
    for seeding in dict.fromkeys(run.seeding for run in runs):
        if seeding and seeding.extended_from:
            yield (
                f"This sweep has been looked at before, with "
                f"{listing(list(map(str, seeding.extended_from)))} seeds, and then given more. "
                "These verdicts allow for the earlier looks, but each report that is read is "
                "another chance of a false one."
            )
        if seeding and seeding.changed:
            yield (
                f"This sweep has been looked at before, and then changed by "
                f"{printable(' '.join(map(str, seeding.changed)))}. "
                "The verdicts don't allow for that."
            )


def _about_runs(runs: list[RunResults]) -> Iterator[str]:
    finished = [run for run in runs if run.status == "finished"]
    if untrained := [run for run in finished if not run.updated]:
        yield (
            f"{plural(len(untrained), 'run')} never updated, since the budget ended before "
            f"learning began, so the policy is untrained: {_named(untrained)}."
        )
    if left_out := Counter(r.status for r in runs if r.status != "finished" and not r.diverged):
        counts = ", ".join(f"{count} {status}" for status, count in left_out.items())
        yield f"Statistics leave out {left_out.total()} of {plural(len(runs), 'run')}: {counts}."
    if capped := sum(run.capped for run in finished):
        yield f"In {plural(capped, 'run')}, the last evaluation cut episodes short at its step cap."
    if len({run.versions for run in finished}) > 1:
        yield "The runs come from different software versions; each run.json lists its own."


def _about_gaps(study: EnvStudy, group: Group, metric: str) -> Iterator[str]:
    """Only the return is expected of every group."""
    lacking = [run for run in group.finished if run.seed not in group.by_seed(metric)]
    if lacking and (metric == study.return_metric or group.values(metric)):
        yield (
            f"{study.name}: the {label(metric)} is missing or NaN in "
            f"{plural(len(lacking), 'finished run')} of {group.name}: {_named(lacking)}."
        )


def _about_env(study: EnvStudy, tested: Sequence[str], plan: Plan) -> Iterator[str]:
    if study.return_metric == "train_return":
        yield (
            f"{study.name}: not every group was evaluated, so return is the mean of each run's "
            f"last {LAST_EPISODES} training episodes."
        )
    paired = {group for pair in study.pairs for group in pair}
    for group in study.groups:
        if paired and group not in paired:
            yield f"{study.name}: {group.name} is in no comparison: nothing shares its setting."
        for metric in map(study.metric, tested):
            yield from _about_gaps(study, group, metric)
    cut = {g.span for g in study.groups if any(run.steps > 1.1 * g.span for run in g.finished)}
    if "auc" in tested and cut and any(group.values("auc") for group in study.groups):
        spans = listing([f"{span:,}" for span in sorted(cut)])
        yield (
            f"{study.name}: AUC covers only the first {spans} steps, since some run's last episode "
            "ended there."
        )
    for pair in study.pairs:
        if hidden := _hidden_differences(pair, _searched_for_both(pair, plan)):
            first, second = map(study.contender, pair)
            yield f"{study.name}: {first} and {second} also differ in {hidden}.{_why(pair)}"
    if study.crossed:
        yield from _hidden_changes(study)
    yield from _about_code(study)
    if set(tested) & set(VALUES):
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


def _why(pair: Pair) -> str:
    ours, theirs = (group.config.get("algo.agent") for group in pair)
    return (
        ""
        if ours == theirs
        else " Each algorithm has its own preset; a key that you type holds for both."
    )


def _searched_for_both(pair: Pair, plan: Plan) -> set[str]:
    """Within one search, settings are meant to differ, unless they change the task itself."""
    folder, *others = {seeding and seeding.folder for group in pair for seeding in group.seedings}
    if others or not folder or folder not in plan.searches:
        return set()
    keys = (key for method in plan.searches[folder].methods for key in method.space)
    return {key for key in keys if not key.startswith(OF_THE_TASK)}


def _hidden_differences(pair: Pair, searched: set[str]) -> str:
    ours, theirs = pair.group.config, pair.baseline.config
    return ", ".join(
        f"{key} ({ours.get(key, 'unset')} against {theirs.get(key, 'unset')})"
        for key in ours | theirs
        if ours.get(key) != theirs.get(key) and not (key in searched or _is_shown(key, pair))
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
        if hidden := [key for key in keys if key not in shown_elsewhere and varies(key, groups)]:
            yield f"{study.name}: changing {', '.join(shown)} also changes {', '.join(hidden)}."
