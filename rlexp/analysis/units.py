"""What a run's Q values, estimates and bias are measured in."""

from collections.abc import Mapping
from typing import Any

VALUES = ("bias", "value_estimate", "value_realised", "q_above_zero_share", "q_peak", "max_q")

# Each setting that changes the reward learned from, with the value at which it does nothing.
_TRANSFORMATIONS = {
    "env.shaping": None,
    "env.clip_rewards": "false",
    "env.reward_shift": 0,
    "env.reward_scale": 1,
    "algo.normalise_rewards": "false",
}
_SCALINGS = ("env.reward_scale", "algo.normalise_rewards")


def value_units(config: Mapping[str, Any], recorded: str | None) -> str:
    """Two runs' values can be compared if this is the same for both.

    `recorded` is run.json's `value_units`. Runs from before it existed didn't undo their scaling.
    """
    active = [key for key, idle in _TRANSFORMATIONS.items() if config.get(key, idle) != idle]
    if recorded is not None:
        active = [key for key in active if recorded != "env" and key not in _SCALINGS]
    parts = [f"{key}={config[key]}" for key in (*active, "algo.gamma") if key in config]
    if any(key in active for key in _SCALINGS):
        parts.append("scaling not undone")
    if recorded and "shaped" in recorded and "env.shaping" not in active:
        parts.append(f"shaped by {config.get('algo.agent')}")
    return ", ".join(parts)
