"""A plain sentence for each comparison."""

import math

from rlexp.analysis.comparisons import Comparison, Trend
from rlexp.analysis.statistics import ALPHA, FEWEST_SEEDS
from rlexp.analysis.text import number, plural, with_interval

METRIC_NAMES = {"eval_return": "return", "train_return": "training return", "bias": "bias"}


def sentence(comparison: Comparison, family_size: int) -> str:
    c = comparison
    claim = _about_trend(c, c.trend) if c.trend else _about_difference(c)
    parts = [f"{claim}{_evidence(c)}."]
    if not c.is_tested:
        parts.append(f"A verdict needs {FEWEST_SEEDS} seeds a group, and one has {c.seeds}.")
    elif math.isnan(c.difference.low):
        parts.append("All seeds of a method agree, so there is no interval.")
    elif c.p < ALPHA and not c.is_conclusive:
        parts.append(f"The interval excludes 0, but chance can do that in {family_size} tests.")
    if c.unfinished:
        parts.append(f"This leaves out {plural(c.unfinished, 'unfinished run')}.")
    return " ".join(parts)


def _about_difference(c: Comparison) -> str:
    metric = METRIC_NAMES[c.metric]
    place = f"{c.env}, {c.setting}" if c.setting else c.env
    if c.is_conclusive:
        claim = f"{c.method} has a {c.verdict} {metric} than {c.baseline}"
    else:
        claim = f"{c.verdict} on whether {c.method} differs from {c.baseline} in {metric}"
    values = f"{number(c.method_value)} against {number(c.baseline_value)}"
    return f"{place}: {claim}: {values}, a difference of {with_interval(c.difference)}"


def _about_trend(c: Comparison, trend: Trend) -> str:
    gap = f"the difference in {METRIC_NAMES[c.metric]} between {c.method} and {c.baseline}"
    if c.is_conclusive:
        claim = f"{gap} {c.verdict} with {trend.key}"
    else:
        claim = f"{c.verdict} on whether {gap} changes with {trend.key}"
    first, last = trend.first_difference, trend.first_difference + c.difference.value
    ends = f"{number(first)} at {trend.lowest} to {number(last)} at {trend.highest}"
    return f"{c.env}: {claim}: its fit goes from {ends}, a change of {with_interval(c.difference)}"


def _evidence(c: Comparison) -> str:
    if not c.is_tested:
        return ""
    chance = "" if c.trend else f"; probability of improvement {c.improvement:.2f}"
    size = "< 0.001" if c.p_holm < 0.001 else f"= {c.p_holm:.3f}"
    return f" (corrected p {size}{chance})"
