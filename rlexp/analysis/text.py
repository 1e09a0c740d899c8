"""Numbers and names as people read them."""

import math
import unicodedata
from collections.abc import Sequence

from rlexp.analysis.statistics import Estimate

NOTHING = "-"


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would obey."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[str], most: int = 4, separator: str = ", ") -> str:
    """`a, b and c`, or `a, b, c and 9 more`."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [separator.join(items[:-1]), *items[-1:]]))


def number(value: float, scale: float | None = None) -> str:
    """With as many decimals as three digits of `scale` need."""
    if not math.isfinite(value):
        return NOTHING
    scale = abs(scale or value) or 100
    if not 1e-4 <= scale < 1e9:
        digits = 3 + max(0, math.ceil(math.log10(abs(value) / scale))) if value else 3
        return f"{value:z.{digits}g}"
    return f"{value:z.{max(0, 2 - math.floor(math.log10(scale)))}f}"


def scale_of(estimate: Estimate) -> float:
    """Three digits of the estimate, or more if two of its interval's width need them."""
    value, low, high = estimate
    if math.isnan(low) or math.isclose(low, high, rel_tol=1e-9):
        return abs(value)
    return min(max(abs(low), abs(high)), 10 * (high - low))


def with_interval(estimate: Estimate, scale: float | None = None) -> str:
    value, low, high = (number(part, scale or scale_of(estimate)) for part in estimate)
    if math.isnan(estimate.low):
        return value
    if math.isclose(estimate.low, estimate.high, rel_tol=1e-9):  # that would claim certainty
        return f"{value} (no spread)"
    return f"{value} [{low}, {high}]"


def p_value(p: float) -> str:
    if math.isnan(p):
        return NOTHING
    return "<0.001" if p < 0.001 else f"{p:.3f}"
