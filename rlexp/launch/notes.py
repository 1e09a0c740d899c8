"""Closing notes, on stderr."""

import sys
from collections.abc import Iterable
from typing import Any


def print_notes(infos: Iterable[dict[str, Any]]) -> None:
    """What these runs' users wouldn't expect, each said once."""
    notes = []
    for info in infos:
        for function, cause in info.get("eager_because", {}).items():
            notes.append(f"{function} ran in eager torch, because {cause}.")
        if cause := info.get("inexact_because"):
            notes.append(f"a resume wasn't exact: {cause}.")
        if info["status"] == "finished" and not info.get("updated", True):
            notes.append(
                "the budget ended before the first update, so the policy is untrained. "
                "Raise it past algo.learning_starts, or past one rollout."
            )
    for note in dict.fromkeys(notes):
        print(f"Note: {note}", file=sys.stderr)
