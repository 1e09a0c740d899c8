"""Each comparison as a sentence that stands alone, for comparisons.csv."""

import math

from rlexp.analysis.comparisons import Comparison, Trend
from rlexp.analysis.metrics import label
from rlexp.analysis.statistics import FEWEST_SEEDS
from rlexp.analysis.text import number, plural, with_interval


def sentence(c: Comparison) -> str:
    claim = _about_trend(c, c.trend) if c.trend else _about_difference(c)
    parts = [f"{claim}."]
    if not c.is_tested:
        parts.append(f"A verdict needs {FEWEST_SEEDS} seeds a group, and one has {c.seeds}.")
    elif math.isnan(c.difference.low):
        parts.append("All seeds of a method agree, so there is no interval.")
    elif c.difference.low * c.difference.high > 0 and not c.is_decided:
        parts.append("The interval excludes 0, but chance can do that among so many tests.")
    if c.diverged:
        parts.append(f"This counts {plural(c.diverged, 'diverged run')} as the worst result.")
    if c.unfinished:
        parts.append(f"This leaves out {plural(c.unfinished, 'unfinished run')}.")
    return " ".join(parts)


def _about_difference(c: Comparison) -> str:
    metric = label(c.metric)
    place = f"{c.env}, {c.setting}" if c.setting else c.env
    if c.differs:
        claim = f"{c.method} has a {c.verdict} {metric} than {c.baseline}"
    elif c.is_decided:
        claim = f"{c.method} is equivalent to {c.baseline} in {metric}, within {number(c.margin)}"
    else:
        claim = f"{c.verdict} on whether {c.method} differs from {c.baseline} in {metric}"
    values = f"{number(c.method_value)} against {number(c.baseline_value)}"
    return f"{place}: {claim}: {values}, a difference of {with_interval(c.difference)}"


def _about_trend(c: Comparison, trend: Trend) -> str:
    gap = f"the difference in {label(c.metric)} between {c.method} and {c.baseline}"
    if c.differs:
        claim = f"{gap} {c.verdict} with {trend.key}"
    elif c.is_decided:
        claim = f"{gap} changes by less than {number(c.margin)} with {trend.key}"
    else:
        claim = f"{c.verdict} on whether {gap} changes with {trend.key}"
    first, last = trend.first_difference, trend.first_difference + c.difference.value
    ends = f"{number(first)} at {trend.lowest} to {number(last)} at {trend.highest}"
    return f"{c.env}: {claim}: its fit goes from {ends}, a change of {with_interval(c.difference)}"
