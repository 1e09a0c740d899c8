"""Settings that are counted in steps, and how they follow the budget."""

import re
from typing import Any

from rlexp.core.spec import Spec

_TYPICAL_EPISODE = 500  # steps; turns a budget in episodes into steps when there is no time limit
_MADE_FOR_THE_BUDGET = (
    "algo.lr_decay_steps",
    "algo.epsilon_decay_steps",
    "algo.importance_steps",
    "eval.every",
)


def _budget_in_steps(values: dict[str, Any], spec: Spec) -> float:
    budget = values.get("steps") or values.get("episodes")
    unit = 1 if values.get("steps") else spec.max_episode_steps or _TYPICAL_EPISODE
    try:
        return float(budget or 0) * unit
    except (TypeError, ValueError):
        return 0  # validation will name the budget


def resolve_percentages(values: dict[str, Any], spec: Spec) -> None:
    """`10%` of the budget becomes a number of steps now, so a longer budget can't bend it."""
    steps = _budget_in_steps(values, spec)
    for section in (values["algo"], values["eval"], values["checkpoint"]):
        for key, value in section.items():
            is_steps = key.endswith(("_steps", "every", "_starts"))
            if is_steps and (match := re.fullmatch(r"(\d+\.?\d*) ?%", str(value))):
                share = float(match[1]) / 100
                section[key] = max(round(min(share * steps, 2.0**61)), 1) if share else 0


def stretch(values: dict[str, Any], base: dict[str, Any], typed: dict[str, Any], spec: Spec) -> str:
    """Give the schedules of an earlier run's config the same shares of the new budget.
    Returns what the user should be told."""
    old, new = _budget_in_steps(base, spec), _budget_in_steps(values, spec)
    changes = []
    for key in _MADE_FOR_THE_BUDGET if old and new and old != new else ():
        section, name = key.split(".")
        steps = values[section].get(name)
        if steps and isinstance(steps, int) and name not in typed.get(section, {}):
            values[section][name] = max(round(steps * new / old), 1)
            changes.append(f"{key}={values[section][name]} (from {steps})")
    if not changes:
        return ""
    return f"the schedules follow the new budget: {', '.join(changes)}. Type one to set it."
