"""Numbers and names as people read them."""

import math
import unicodedata

from rlexp.analysis.statistics import Estimate

NOTHING = "-"


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would obey."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, scale: float | None = None) -> str:
    """With as many decimals as three digits of `scale` need."""
    if not math.isfinite(value):
        return NOTHING
    scale = abs(scale or value) or 100
    if not 1e-4 <= scale < 1e9:
        return f"{value:.3g}"
    return f"{value:z.{max(0, 2 - math.floor(math.log10(scale)))}f}"


def with_interval(estimate: Estimate) -> str:
    value, low, high = estimate
    if math.isnan(low):
        return number(value)
    if math.isclose(low, high, rel_tol=1e-9):  # a width of zero would claim certainty
        return f"{number(value)} (no spread)"
    scale = min(max(abs(low), abs(high)), 10 * (high - low))
    return f"{number(value, scale)} [{number(low, scale)}, {number(high, scale)}]"


def p_value(p: float) -> str:
    if math.isnan(p):
        return NOTHING
    return "<0.001" if p < 0.001 else f"{p:.3f}"
