"""The few plain sentences that a report opens with."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rlexp.analysis import metrics
from rlexp.analysis.across_envs import AcrossEnvs
from rlexp.analysis.comparisons import Comparison
from rlexp.analysis.groups import EnvStudy, split
from rlexp.analysis.more_seeds import MOST_SEEDS, command
from rlexp.analysis.names import Names
from rlexp.analysis.statistics import FEWEST_SEEDS, mean_interval
from rlexp.analysis.text import listing, number, plural, scale_of, with_interval

MOST_SENTENCES = 3
_VERDICTS = ("higher", "lower", "equivalent")
_PHRASES = {  # for each of those verdicts
    "auc": ("learn{s} faster than", "learn{s} more slowly than", "learn{s} about as fast as"),
    "return": (
        "end{s} with a higher return than",
        "end{s} with a lower return than",
        "end{s} with about the same return as",
    ),
    "overestimate": (
        "overestimate{s} more than",
        "overestimate{s} less than",
        "overestimate{s} about as much as",
    ),
    "underestimate": (
        "underestimate{s} less than",
        "underestimate{s} more than",
        "underestimate{s} about as much as",
    ),
    "opposite": (
        "overestimate{s}, unlike",
        "underestimate{s}, unlike",
        "{has} about the same bias as",
    ),
    "q_above_zero_share": (
        "predict{s} an impossible value more often than",
        "predict{s} an impossible value less often than",
        "predict{s} an impossible value about as often as",
    ),
    "other": (
        "{has} a higher {label} than",
        "{has} a lower {label} than",
        "{has} about the same {label} as",
    ),
}


class Step(NamedTuple):
    advice: str
    command: str = ""
    otherwise: str = ""


def answer(
    studies: list[EnvStudy], comparisons: list[Comparison], across: list[AcrossEnvs], names: Names
) -> list[str]:
    if not comparisons:
        return list(_without_comparisons(studies, names))
    by_measure = split(comparisons, _measure).values()
    findings = {metrics.label(alike[0].metric): _finding(alike, names) for alike in by_measure}
    found = [text for text in findings.values() if text]
    failures = list(_divergence(studies, names))
    if not found:
        return [f"{text}." for text in (*failures, *_nothing_decided(comparisons, names))]
    if len(studies) == 1:
        found[0] = f"On {names(studies[0].name)}, {found[0]}"
    elif across and len(across[-1].iqm) > 2 and not failures:
        found.insert(0, _leader(across[-1], names))
    found = [*failures, *found]
    if len(found) == 1:
        seeds = _span([c.seeds for c in comparisons if c.is_decided])
        found.append(f"This rests on {seeds} seeds of each")
    if cut := len(found[MOST_SENTENCES:]):
        rest = [label for label, text in findings.items() if text][-cut:]
        found[MOST_SENTENCES - 1] += f"; the table has the verdicts on {listing(rest)}"
    # A name keeps its case, even at the start of a sentence.
    return [re.sub("^the gap", "The gap", text) + "." for text in found[:MOST_SENTENCES]]


def _divergence(studies: list[EnvStudy], names: Names) -> Iterator[str]:
    runs = [run for study in studies for group in study.groups for run in group.runs]
    counts = [
        f"{count} of {names(method)}'s {len(own)} runs"
        for method, own in split(runs, lambda run: run.method).items()
        if (count := sum(run.diverged for run in own))
    ]
    if counts:
        yield f"Training diverged in {listing(counts)}"


def _measure(c: Comparison) -> str:
    return "return" if c.metric.endswith("_return") and c.metric in metrics.RETURNS else c.metric


def _finding(comparisons: list[Comparison], names: Names) -> str:
    """All that is decided about one measure, in one sentence."""
    differences = [c for c in comparisons if not c.trend]
    by_verdict = split(differences, lambda c: c.verdict)
    clauses = [_clause(by_verdict[v], differences, names) for v in _VERDICTS if v in by_verdict]
    trends = [c for c in comparisons if c.trend and c.differs]
    for (key, verdict), alike in split(
        trends, lambda c: (c.trend and c.trend.key, c.verdict)
    ).items():
        gap = "the gap"
        if not clauses or len({(c.method, c.env) for c in comparisons}) > 1:
            several_envs = len({c.env for c in comparisons}) > 1
            whose = [names.in_prose(c.method) + f" on {names(c.env)}" * several_envs for c in alike]
            gap = f"the gap in {metrics.label(alike[0].metric)} of {listing(whose)}"
        clauses.append(f"{gap} {verdict} with {names(str(key))}")
    return "; ".join(clauses)


def _clause(alike: list[Comparison], every: list[Comparison], names: Names) -> str:
    """Who has this verdict against the baseline, and where."""
    first, of_method = alike[0], split(every, lambda c: c.method)
    most_first = sorted(split(alike, lambda c: c.method).items(), key=lambda item: -len(item[1]))
    places = {names.in_prose(m): _where(cs, of_method[m], every, names) for m, cs in most_first}
    if len(set(places.values())) == 1:
        subjects, where = listing(list(places)), next(iter(places.values()))
    else:
        subjects, where = listing([f"{m} ({place})" for m, place in places.items()]), ""
    kinds = set(map(_kind, alike))
    kind = kinds.pop() if len(kinds) == 1 else "other"
    one = len(places) == 1
    verb = _PHRASES.get(kind, _PHRASES["other"])[_VERDICTS.index(first.verdict)].format(
        s="s" if one else "", has="has" if one else "have", label=metrics.label(first.metric)
    )
    baselines = {c.baseline for c in alike}
    baseline = names.in_prose(first.baseline) if len(baselines) == 1 else "the baseline"
    clause = " ".join(filter(None, [subjects, verb, baseline, where]))
    if len({(c.method, c.env) for c in every}) > 1:
        return clause
    if not first.differs:
        return f"{clause}, to within {_span([c.margin for c in alike])}"
    if first.metric == "bias" and kind in ("opposite", "other"):
        ours, theirs = (
            _span([c.method_value for c in alike]),
            _span([c.baseline_value for c in alike]),
        )
        return f"{clause} (a bias of {ours} against {theirs})"
    gaps = _span([abs(c.difference.value) for c in alike])
    return f"{clause}, by {gaps}" + f" in {metrics.in_prose(kind)}" * (kind == "auc")


def _kind(c: Comparison) -> str:
    """A lower bias is no virtue once it is below 0."""
    if c.metric != "bias":
        return _measure(c)
    return ("underestimate", "opposite", "overestimate")[
        (c.method_value > 0) + (c.baseline_value > 0)
    ]


def _where(
    found: list[Comparison], tried: list[Comparison], every: list[Comparison], names: Names
) -> str:
    envs, settings = len({c.env for c in every}), len({c.setting for c in every})
    if envs == settings == 1:
        return ""
    if len(found) == 1:
        return _place(found[0], envs > 1, names)
    word, noun = ("at", "settings") if envs == 1 else ("on", "envs")
    if envs > 1 and len({c.env for c in tried}) < len(tried):
        word, noun = "in", "cases"
    share = f"{len(found)} of {len(tried)}"
    if len(found) == len(tried):
        share = "both" if len(tried) == 2 else f"all {len(tried)}"
    return f"{word} {share} {noun}"


def _place(c: Comparison, with_env: bool, names: Names) -> str:
    parts = [f"on {names(c.env)}"] * with_env + [f"at {names(c.setting)}"] * bool(c.setting)
    return " ".join(parts)


def _span(values: Sequence[float]) -> str:
    ends = (min(values), max(values))
    shown = (str(end) if isinstance(end, int) else number(end, max(map(abs, ends))) for end in ends)
    return " to ".join(dict.fromkeys(shown))


def _leader(across: AcrossEnvs, names: Names) -> str:
    best, second = sorted(across.iqm, key=lambda method: -across.iqm[method].value)[:2]
    is_clear = across.iqm[best].low > across.iqm[second].high
    feat = "learns fastest" if across.metric == "auc" else "ends with the highest return"
    lead = "ahead of" if is_clear else "but not clearly ahead of"
    envs = f"Over the {len(across.ranges)} envs together"
    if across.left_out:
        envs += f", which leaves out {listing(list(map(names.in_prose, across.left_out)))}"
    return f"{envs}, {names.in_prose(best)} {feat}, {lead} {names.in_prose(second)}"


def _nothing_decided(comparisons: list[Comparison], names: Names) -> Iterator[str]:
    differences = [c for c in comparisons if not c.trend]
    tested = [c for c in differences if c.is_tested]
    yield (
        "These seeds can't tell the methods apart yet"
        if tested
        else f"There is no verdict yet: that takes {FEWEST_SEEDS} seeds of each method"
    )
    c = min(tested, key=lambda c: c.p) if tested else differences[0]
    _, low, high = c.difference
    scale = scale_of(c.difference)
    interval = (
        f"; the true difference may be anywhere from {number(low, scale)} to {number(high, scale)}"
    )
    yield (
        f"So far, {_place(c, True, names)}, the {metrics.in_prose(c.metric)} is "
        f"{number(c.method_value, scale)} for {names.in_prose(c.method)} and "
        f"{number(c.baseline_value, scale)} for {names.in_prose(c.baseline)}"
        + interval
        * (low < high)
    )


def _without_comparisons(studies: list[EnvStudy], names: Names) -> Iterator[str]:
    scored = [(s, g) for s in studies for g in s.groups if g.values(s.return_metric)]
    if not any(group.finished for study in studies for group in study.groups):
        yield "No run has finished, so there are no results."
        return
    for study, group in scored[: MOST_SENTENCES - 1]:
        returns = group.values(study.return_metric)
        yield (
            f"On {names(study.name)}, {names.in_prose(group.name)} ends with a return of "
            f"{with_interval(mean_interval(returns))}, over {plural(len(returns), 'seed')}."
        )
    if any(study.pairs for study in studies):
        yield "Nothing is compared: no two methods have results for the measures that are tested."
    else:
        yield "Nothing is compared: that takes two methods or settings on one env."


def next_step(needed: dict[Comparison, int], count: int, names: Names) -> Step | None:
    """What is undecided among `count` comparisons, and how to decide the nearest of them."""
    if not needed:
        return None
    c, total = min(needed.items(), key=lambda item: item[1])
    labels = list(dict.fromkeys(metrics.label(other.metric) for other in needed))
    who = " against ".join(map(names.in_prose, (c.method, c.baseline)))
    place = f"along {names.setting(c)}" if c.trend else _place(c, True, names)
    what = f"{who} in {metrics.label(c.metric)} {place}"
    advice = f"Undecided: {what}. It"
    if len(needed) > 1:
        advice = f"Undecided: {len(needed)} of {count} comparisons, on {listing(labels)}. "
        advice += f"The nearest, {what}," if c.is_tested else "A first verdict"
    if total > MOST_SEEDS:
        return Step(f"{advice} would take over {MOST_SEEDS:,} seeds: choose a wider report.margin.")
    advice += f" needs {'roughly ' * c.is_tested}{plural(total - c.seeds, 'more seed')} a group"
    if any(group.is_one_of_several_versions for group in c.groups):
        return Step(f"{advice}. Train each version from its own code, which is in RUN/source.")
    seeding, otherwise = c.groups[0].runs[0].seeding, ""
    if seeding and not seeding.max_seeds:
        otherwise = "With seed=auto in place of the range, it goes on until all is decided. "
    elif seeding and c.seeds == seeding.max_seeds:
        otherwise = f"The sweep stopped at max_seeds={c.seeds}. "
    otherwise += "Fewer report.metrics or a wider report.margin take fewer seeds."
    return Step(f"{advice}:", command([c], total), otherwise)
