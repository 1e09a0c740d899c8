"""Lets a setting add a part, such as prioritised replay, to whichever agent has that setting."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rlexp.core.plugins import load_class
from rlexp.core.settings import Settings


@dataclass(frozen=True)
class Adds:
    """Marks a setting that, at the value `when`, adds a subclass to the agent's classes."""

    part: str
    needs: tuple[str, ...] = ()  # its methods that a variant must not cut off
    when: Any = True


def parts_added(settings: Settings) -> dict[str, Adds]:
    return {
        name: mark
        for name, field in type(settings).model_fields.items()
        for mark in field.metadata
        if isinstance(mark, Adds) and getattr(settings, name) == mark.when
    }


def with_parts(agent: type, settings: Settings) -> type:
    return _combined(agent, *(mark.part for mark in parts_added(settings).values()))


@cache
def _combined(agent: type, *references: str) -> type:
    """As if written `class Agent(UsersAgent, Part, Part)`, so `super()` visits them all."""
    if not references:
        return agent
    parts = [load_class(reference, object, "algo") for reference in references]
    bases = parts if issubclass(parts[0], agent) else [agent, *parts]
    names = {"__module__": agent.__module__, "__qualname__": f"{agent.__name__} with parts"}
    return type(agent)(agent.__name__, tuple(bases), names)
