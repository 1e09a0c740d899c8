"""Closing notes, on stderr."""

import math
import sys
from collections.abc import Collection
from typing import Any

_PLAIN_NAMES = {
    "before_step": "acting",
    "after_step": "remembering a step",
    "captured_update": "{}.update",
    "next_minibatch": "{}.update_minibatch",
}
_FAR, _STANDARD_ERRORS, _TRAINING_EPISODES = 0.3, 3, 10


def _plays_worse_than_it_trained(info: dict[str, Any]) -> bool:
    """By a large share of the scores, and by more than their episodes' luck explains."""
    final = info.get("final", {})
    if not (info.get("updated") and final.keys() >= {"return_mean", "train_return_std"}):
        return False
    trained, greedy = final["train_return"], final["return_mean"]
    error = math.hypot(
        final["train_return_std"] / math.sqrt(min(info["episodes"], _TRAINING_EPISODES)),
        final["return_std"] / math.sqrt(info["evaluation_episodes"][-1]),
    )
    return trained - greedy > max(_FAR * max(abs(trained), abs(greedy)), _STANDARD_ERRORS * error)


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
                "the budget ended before the first update, so the policy is "
                f"{'unchanged' if info.get('init_from') else 'untrained'}. "
                "Raise it past algo.learning_starts, or past one rollout."
            )
    if gaps := [info["final"] for info in infos if _plays_worse_than_it_trained(info)]:
        scores = "{return_mean:.4g} against {train_return:.4g}".format(**gaps[0])
        which = scores if len(infos) == 1 else f"in {len(gaps)} of {len(infos)} runs"
        notes.append(
            f"the greedy policy scores far below the last training episodes ({which}). If it needs "
            "chance, say to get out of a loop, `rlexp eval RUN --sample` plays it as it trained."
            + " Or it may not carry over to eval.env."
            * any(i.get("held_out") for i in infos)
        )
    for note in dict.fromkeys(notes):
        print(f"Note: {note}", file=sys.stderr)
