"""How settings and subclasses fit together: which parts a setting adds, and which settings a
user's subclass leaves without effect."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from typing import Any

from rlexp.core.plugins import load_class
from rlexp.core.settings import Settings
from rlexp.core.user_code import functions_of, is_users, names_in
from rlexp.errors import UserError, suggest

_NEVER_BETWEEN_REPLAYS = {
    *("__init__", "make_networks", "q_network", "initial_carry"),
    *("act", "greedy", "assess", "q", "epsilon", "remember", "batch", "update", "update_minibatch"),
    *("next_value", "td_target", "losses", "compare", "descend", "soft_value", "shaped_reward"),
    *("advantages", "weights", "actor_loss", "critic_loss"),
}


@dataclass(frozen=True)
class Adds:
    """Marks a setting that, at the value `when`, adds a subclass to the agent's classes."""

    part: str
    when: Any = True


class Through:
    """Marks a setting that takes effect in the last of these methods. Each calls the next."""

    def __init__(self, *methods: str) -> None:
        self.methods = methods


def _marks(settings: Settings, kind: type) -> list[tuple[str, Any]]:
    fields = type(settings).model_fields.items()
    return [(name, mark) for name, f in fields for mark in f.metadata if isinstance(mark, kind)]


def with_parts(agent: type, settings: Settings) -> type:
    marks = _marks(settings, Adds)
    return _combined(agent, *(m.part for name, m in marks if getattr(settings, name) == m.when))


@cache
def _combined(agent: type, *references: str) -> type:
    """As if written `class Agent(UsersAgent, Part, Part)`, so `super()` visits them all."""
    if not references:
        return agent
    parts = [load_class(reference, object, "algo") for reference in references]
    bases = parts if issubclass(parts[0], agent) else [agent, *parts]
    names = {"__module__": agent.__module__, "__qualname__": f"{agent.__name__} with parts"}
    return type(agent)(agent.__name__, tuple(bases), names)


def refuse_unsupported(agent: Any, settings: Settings, typed: Container[str]) -> None:
    fields, who = type(settings).model_fields, agent.__name__
    for name in set(agent.unsupported) - fields.keys():
        raise UserError(f"{who}.unsupported names no setting {name}. {suggest(name, fields)}")
    cut_off = _bypassed(agent, settings)
    for name, field in fields.items():
        if getattr(settings, name) == field.default:
            continue
        if name in agent.unsupported:
            raise UserError(f"{who} doesn't support algo.{name}. It has to be {field.default}.")
        if name in typed and name in cut_off:
            raise UserError(
                f"algo.{name} has no effect here: {who} replaces {cut_off[name]}, and never "
                "reads the setting."
            )


def _bypassed(agent: type, settings: Settings) -> dict[str, str]:
    """Each setting that the user's code never reads, with the method of theirs that cuts it off."""
    own = [pair for kind in filter(is_users, agent.__mro__) for pair in functions_of(kind)]
    mentioned = {name for _, function in own for name in names_in(function.__code__)}
    return {
        name: method
        for name, mark in _marks(settings, Through)
        for position, method in enumerate(mark.methods)
        if method in dict(own) and not mentioned & {name, *mark.methods[position:]}
    }


def runs_between_replays(agent: Any) -> bool:
    """Whether the training loop itself may call code of the user's, as it does `learn`."""
    kinds = type(agent).__mro__
    ours = {name for kind in kinds if not is_users(kind) for name in vars(kind)}
    theirs = {name for kind in kinds if is_users(kind) for name, _ in functions_of(kind)}
    replaced = ours & (theirs | {name for name, part in vars(agent).items() if callable(part)})
    special = {name for name in theirs if name.startswith("__")}
    return bool((replaced | special) - _NEVER_BETWEEN_REPLAYS) or is_users(type(agent.buffer))
