"""The tables that people read."""

import math
from collections.abc import Iterable, Sequence
from statistics import median

from rlexp.analysis import metrics
from rlexp.analysis.across_envs import AcrossEnvs
from rlexp.analysis.comparisons import Comparison
from rlexp.analysis.groups import EnvStudy, Group, comparable, split
from rlexp.analysis.more_seeds import MOST_SEEDS
from rlexp.analysis.names import Names
from rlexp.analysis.reading import RunResults
from rlexp.analysis.statistics import Estimate
from rlexp.analysis.summaries import Reference, Summaries
from rlexp.analysis.table import Bold, Table
from rlexp.analysis.text import number, p_value, scale_of, with_interval


def _common_scale(by_env: Iterable[Iterable[Estimate]]) -> float | None:
    """One precision for a column: what a typical entry needs, on the env that needs the most."""
    scales = ([s for s in map(scale_of, estimates) if s > 0] for estimates in by_env)
    return min((median(of_env) for of_env in scales if of_env), default=None)


def summary_table(
    studies: list[EnvStudy],
    summaries: Summaries,
    keys: list[str],
    tested: Sequence[str],
    names: Names,
) -> Table:
    rows: dict[Group, dict[str, str]] = {
        group: {
            "env": names(study.name),
            **{names(key): str((group.config | group.setting).get(key, "")) for key in keys},
            "method": names(group.method),
            "seeds": _seeds(group),
        }
        for study in studies
        for group in study.groups
    }
    columns = [("return", "mean"), *([("return", "iqm")] if "return" in tested else [])]
    columns += [(name, "mean") for name in tested]
    columns += [("q_above_zero_share", "mean")] if "bias" in tested else []
    for name, statistic in dict.fromkeys(columns):
        heading = "final return" if name == "return" else metrics.label(name)
        heading = f"IQM of {heading}" if statistic == "iqm" else heading
        by_env = [
            {g: getattr(summaries[g][study.metric(name)], statistic) for g in study.groups}
            for study in studies
        ]
        scale = _common_scale(estimates.values() for estimates in by_env)
        for study, estimates in zip(studies, by_env, strict=True):
            best = _best(study, study.metric(name), estimates)
            for group, estimate in estimates.items():
                cell = with_interval(estimate, scale)
                rows[group][heading] = Bold(cell) if group in best else cell
    return Table(list(rows.values()), text=["env", "method", *map(names, keys)])


def _best(study: EnvStudy, metric: str, estimates: dict[Group, Estimate]) -> set[Group]:
    """The groups that beat another at their setting, and that none beats."""
    winners, beaten = set(), set()
    for groups in study.contests.values():
        merits = {g: metrics.merit(metric, estimates[g].value) for g in groups}
        ranked = {g: merit for g, merit in merits.items() if merit is not None and g.values(metric)}
        ranked = {group: merit for group, merit in ranked.items() if group.is_fair_on(metric)}
        if comparable(ranked, metric) and len(set(ranked.values())) > 1:
            top = max(ranked.values())
            winners |= {group for group, merit in ranked.items() if merit == top}
            beaten |= {group for group, merit in ranked.items() if merit < top}
    return winners - beaten


def _seeds(group: Group) -> str:
    counted = len(group.runs) - group.unfinished
    seeds = f"{counted} of {len(group.runs)}" if group.unfinished else str(counted)
    return f"{seeds} ({len(group.diverged)} diverged)" if group.diverged else seeds


def comparison_table(
    comparisons: list[Comparison], needed: dict[Comparison, int], names: Names
) -> Table:
    several_envs = len({c.env for c in comparisons}) > 1
    rows = []
    for metric, of_metric in split(comparisons, lambda c: c.metric).items():
        by_env = split(of_metric, lambda c: c.env).values()
        scale = _common_scale([c.difference for c in of_env] for of_env in by_env)
        rows += [
            {
                "measure": metrics.label(metric),
                "env": names(c.env) if several_envs else "",
                "method": names(c.method),
                "against": names(c.baseline),
                "setting": names.setting(c),
                "verdict": Bold(c.verdict) if c.is_decided else c.verdict,
                "difference": with_interval(c.difference, scale),
                "margin": number(c.margin, scale) if c.is_tested else "",
                "corrected p": p_value(c.p_equivalent if c.verdict == "equivalent" else c.p_holm),
                "P(better)": number(c.improvement, scale=1),
                "seeds": str(c.seeds),
                "more needed": _more(needed[c], c.seeds) if c in needed else "",
            }
            for c in of_metric
        ]
    return Table(rows, text=["measure", "env", "method", "against", "setting", "verdict"])


def _more(total: int, seeds: int) -> str:
    return f"about {total - seeds}" if total <= MOST_SEEDS else "too many"


def across_table(results: list[AcrossEnvs], names: Names) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for across in results:
        label = metrics.label(across.metric)
        top = max(iqm.value for iqm in across.iqm.values())
        for method, iqm in across.iqm.items():
            cell = with_interval(iqm, scale=1)
            row = rows.setdefault(method, {"method": names(method)})
            row[f"IQM of normalised {label}"] = Bold(cell) if math.isclose(iqm.value, top) else cell
        for method, found in split(across.improvement.items(), lambda item: item[0][0]).items():
            rows[method][f"P(better {label}), mean over envs"] = "; ".join(
                f"{with_interval(chance, scale=1)} against {names(baseline)}"
                for (_, baseline), chance in found
            )
    return Table(list(rows.values()), text=["method"])


def range_table(results: list[AcrossEnvs], names: Names) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for across in results:
        for env, ends in across.ranges.items():
            row = rows.setdefault(env, {"env": names(env)})
            for score, end in enumerate(ends):
                row[f"{metrics.label(across.metric)} that counts as {score}"] = f"{end:.4g}"
    return Table(list(rows.values()), text=["env"])


def reference_table(references: list[Reference], names: Names) -> Table:
    rows = [
        {
            "env": names(r.group.env),
            "method": names(r.group.name),
            "source": r.source,
            "their return": f"{r.value:g}",
            "our IQM": with_interval(r.ours.iqm),
            "our median": number(r.ours.median),
            "seeds": str(r.ours.seeds),
            "their steps": f"{int(r.steps):,}" if r.steps else "",
            "our steps": f"{r.our_steps:,}",
            "verdict": r.verdict,
        }
        for r in references
    ]
    return Table(rows, text=["env", "method", "source", "verdict"])


def troubled_table(runs: list[RunResults]) -> Table:
    rows = [
        {
            "run": run.name,
            "status": "diverged" if run.diverged else run.status,
            "steps": f"{run.steps:,}",
            "why": run.problem,
        }
        for run in runs
    ]
    return Table(rows, text=["run", "status", "why"])
