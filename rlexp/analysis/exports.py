"""Tidy CSV files: one observation a row, at full precision."""

import csv
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlexp.analysis import metrics
from rlexp.analysis.across_envs import AcrossEnvs
from rlexp.analysis.comparisons import Comparison
from rlexp.analysis.files import fresh
from rlexp.analysis.groups import describe
from rlexp.analysis.more_seeds import command
from rlexp.analysis.reading import RunResults
from rlexp.analysis.sentences import sentence
from rlexp.analysis.statistics import Estimate
from rlexp.analysis.summaries import Reference, Summaries, Summary

Row = dict[str, object]


def write_csv(path: Path, rows: Iterable[Row]) -> None:
    rows = list(rows)
    header = rows[0] if rows else ["env", "method"]  # pandas refuses a file with no header
    with fresh(path).open("w", encoding="utf-8", newline="") as file:
        lines = [header, *(row.values() for row in rows)]
        csv.writer(file, lineterminator="\n").writerows(map(_cell, line) for line in lines)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    return None if isinstance(value, float) and math.isnan(value) else value


def summary_rows(summaries: Summaries, keys: list[str]) -> Iterator[Row]:
    for group, by_metric in summaries.items():
        measured = [metric for metric, summary in by_metric.items() if summary.seeds]
        for metric in measured or ["eval_return"]:  # a group that failed entirely keeps a row
            yield {
                "env": group.env,
                "method": group.method,
                **{key: (group.config | group.setting).get(key) for key in keys},
                "metric": metrics.key(metric),
                "unfinished": group.unfinished,
                **_summary(by_metric[metric]),
                "diverged": len(group.diverged),
                "auc_steps": group.span if metric == "auc" else None,
            }


def comparison_rows(comparisons: list[Comparison], needed: dict[Comparison, int]) -> Iterator[Row]:
    for c in comparisons:
        yield {
            "env": c.env,
            "method": c.method,
            "baseline": c.baseline,
            "kind": "interaction" if c.trend else "difference",
            "setting": c.setting,
            "metric": metrics.key(c.metric),
            "method_seeds": c.method_seeds,
            "baseline_seeds": c.baseline_seeds,
            "unfinished": c.unfinished,
            "method_value": c.method_value,
            "baseline_value": c.baseline_value,
            **_estimate("difference", c.difference),
            "p": c.p,
            "p_holm": c.p_holm,
            "probability_of_improvement": c.improvement,
            "verdict": c.verdict,
            "sentence": sentence(c),
            "diverged": c.diverged,
            "margin": c.margin,
            "p_equivalent": c.p_equivalent,
            "more_seeds": needed[c] - c.seeds if c in needed else None,
            "command": command([c], needed[c]) if c in needed else None,
        }


def across_rows(results: list[AcrossEnvs]) -> Iterator[Row]:
    for across in results:
        estimates = {(method, ""): iqm for method, iqm in across.iqm.items()} | across.improvement
        for (method, baseline), estimate in estimates.items():
            yield {
                "method": method,
                "baseline": baseline,
                "metric": across.metric,
                "statistic": "probability_of_improvement" if baseline else "iqm",
                **_estimate("value", estimate),
                "envs": len(across.ranges),
            }


def reference_rows(references: list[Reference]) -> Iterator[Row]:
    for reference in references:
        yield {
            "env": reference.group.env,
            "method": reference.group.name,
            "source": reference.source,
            "reference": reference.value,
            "reference_steps": reference.steps,
            "steps": reference.our_steps,
            "metric": reference.metric,
            **_summary(reference.ours),
            "verdict": reference.verdict,
        }


def run_rows(runs: list[RunResults], summaries: Summaries, keys: list[str]) -> Iterator[Row]:
    groups = {run.name: group for group in summaries for run in group.runs}
    measures = dict.fromkeys([*metrics.BUILT_IN, *(m for s in summaries.values() for m in s)])
    for run in runs:
        group = groups.get(run.name)
        results = run.final | {"auc": run.auc(group.span if group else run.steps)}
        yield {
            "run": run.name,
            "env": run.env,
            "method": run.method,
            "setting": describe(group.setting) if group else None,
            "seed": run.seed if run.env else None,
            "status": run.status,
            "steps": run.steps,
            **{metric: results.get(metric) for metric in measures},
            "problem": run.problem,
            **{key: run.config.get(key) for key in keys if key != "steps"},
        }


def _summary(summary: Summary) -> Row:
    estimates = _estimate("mean", summary.mean) | _estimate("iqm", summary.iqm)
    return {"seeds": summary.seeds, **estimates, "median": summary.median}


def _estimate(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
