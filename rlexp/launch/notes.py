"""Closing notes, on stderr."""

import sys
from collections.abc import Collection
from typing import Any

_PLAIN_NAMES = {
    "before_step": "acting",
    "after_step": "remembering a step",
    "captured_update": "{}.update",
    "next_minibatch": "{}.update_minibatch",
}


def print_notes(infos: Collection[dict[str, Any]]) -> None:
    """What these runs' users wouldn't expect, each said once."""
    notes = []
    for info in infos:
        for function, cause in info.get("eager_because", {}).items():
            owner, _, method = function.partition(".")
            if method != "whole_step" or len(info["eager_because"]) == 1:  # its parts say more
                name = _PLAIN_NAMES.get(method, function).format(owner)
                is_episodes = "shapes" in cause and method in _PLAIN_NAMES
                fix = " Set algo.rollout_steps to fix them." * is_episodes
                notes.append(f"{name} ran in eager torch, because {cause}.{fix}")
        if (cause := info.get("inexact_because")) and len(infos) > 1:  # a lone run's result says it
            notes.append(f"a resume wasn't exact: {cause}.")
        if info["status"] == "finished" and not info.get("updated", True):
            notes.append(
                "the budget ended before the first update, so the policy is untrained. "
                "Raise it past algo.learning_starts, or past one rollout."
            )
    for note in dict.fromkeys(notes):
        print(f"Note: {note}", file=sys.stderr)
