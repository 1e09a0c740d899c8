"""What a user's subclass changes: which settings it cuts off, and when its Python can run."""

import math
from collections.abc import Container, Sequence
from types import FunctionType
from typing import Any

from rlexp.algos.base.parts import parts_added, with_parts
from rlexp.core.holdings import PLAIN, walk
from rlexp.core.plugins import load_class
from rlexp.core.settings import Settings
from rlexp.core.shared import users_functions
from rlexp.core.user_code import functions_of, imports_in, is_users, names_in, names_reached
from rlexp.errors import UserError, suggest

_CALLED_BY_THE_LOOP = {"__init__", "act_in_training", "greedy", "assess", "observe", "learn"}
_WITHOUT_A_NAME = {"getattr", "setattr", "vars", "globals", "eval", "exec", "type"}
_NEVER_BETWEEN_REPLAYS = (
    {"__init__", "make_networks", "q_network", "initial_carry"}
    | {"act", "greedy", "assess", "q", "epsilon", "shaped_reward", "remember"}
    | {"update", "batch", "losses", "td_target", "next_value", "compare", "descend"}
    | {"update_minibatch", "advantages", "weights", "actor_loss", "critic_loss", "soft_value"}
    | {"state_value"}
)


def refuse_unsupported(agent: Any, settings: Settings, typed: Container[str]) -> list[str]:
    """Returns the other settings that are set, to no effect."""
    fields, who = type(settings).model_fields, agent.__name__
    if isinstance(agent.unsupported, str):
        raise UserError(f'{who}.unsupported must be a tuple. Write ("{agent.unsupported}",).')
    for name in set(agent.unsupported) - fields.keys():
        raise UserError(f"{who}.unsupported names no setting {name}. {suggest(name, fields)}")
    changed = [name for name, field in fields.items() if getattr(settings, name) != field.default]
    for name in set(changed) & set(agent.unsupported):
        raise UserError(f"{who} doesn't support algo.{name}. It has to be {fields[name].default}.")
    unread = _unread(agent, settings) if is_users(agent) else set()
    for name in (name for name in changed if name in unread):
        if name in typed or name in parts_added(settings):
            raise UserError(
                f"algo.{name} has no effect here: {who} replaces the method that reads it. "
                f"Call super() there, or leave it at {fields[name].default}."
            )
    return [name for name in changed if name in unread]


def _unread(agent: type, settings: Settings) -> set[str]:
    """The settings that our own class would read, and that the user's subclass can't."""
    whole = with_parts(agent, settings)
    ours = [kind for kind in whole.__mro__ if not is_users(kind)]
    mentioned = {
        name for function in users_functions(agent) for name in names_in(function.__code__)
    }
    if mentioned & {"getattr", "vars", "model_dump"}:
        return set()
    names, methods = _reachable(whole.__mro__, mentioned)
    unread = _reachable(ours, set())[0] - names
    for name, mark in parts_added(settings).items():
        part: type = load_class(mark.part, object, "algo")
        is_cut_off = any((part, method) not in methods for method in mark.needs)
        unread |= {name} if is_cut_off else set()
    return unread - mentioned


def _reachable(kinds: Sequence[type], also: set[str]) -> tuple[set[str], set[tuple[type, str]]]:
    """The names and the methods that calls from the training loop can lead to."""
    defined = [(kind, dict(functions_of(kind))) for kind in kinds]
    to_bases = {"super", *(kind.__name__ for kind in kinds)}
    names, methods = set[str](), set[tuple[type, str]]()
    while pending := (_CALLED_BY_THE_LOOP | also | names) - {name for _, name in methods}:
        for name in pending:
            methods.add((object, name))
            for kind, functions in ((kind, found) for kind, found in defined if name in found):
                methods.add((kind, name))
                names |= (used := names_in(functions[name].__code__))
                if not (name in used and used & to_bases):
                    break
    return names, methods


def runs_between_replays(agent: Any, apart_from: str = "") -> bool:
    """Whether the training loop itself may call code of the user's, as it does `learn`."""
    kinds = type(agent).__mro__
    ours = {name for kind in kinds if not is_users(kind) for name in vars(kind)}
    theirs = {name for kind in kinds if is_users(kind) for name, _ in functions_of(kind)}
    replaced = ours & (theirs | {name for name, part in vars(agent).items() if callable(part)})
    special = {name for name in theirs if name.startswith("__")}
    return bool((replaced | special) - _NEVER_BETWEEN_REPLAYS - {apart_from}) or is_users(
        type(agent.buffer)
    )


def exposes_tensors(agent: Any) -> bool:
    """Whether the user's `learn` can get at more than plain values, going by what it names."""
    overridden = {
        n for kind in filter(is_users, type(agent).__mro__) for n, _ in functions_of(kind)
    }
    if "learn" not in overridden or runs_between_replays(agent, apart_from="learn"):
        return True
    functions = users_functions(agent)
    names = names_reached({"learn"}, [(f.__name__, f) for f in functions])
    named = [f for f in functions if f.__name__ in names]
    own = {f.__name__ for f in named} - vars(agent).keys()
    ours = {name for kind in type(agent).__mro__ if not is_users(kind) for name in vars(kind)}
    if names & (_WITHOUT_A_NAME | ours - {"learn", "times_due"}) or any(map(_hides_values, named)):
        return True
    values = [getattr(agent, name, None) for name in names - own - {"settings", "times_due"}]
    values += [f.__globals__.get(name) for f in named for name in names - own]
    return not all(
        isinstance(v, (*PLAIN, dict, list)) or v is math for _, v in walk(values, "", {})
    )


def _hides_values(function: FunctionType) -> bool:
    code = function.__code__
    has_more = function.__defaults__ or function.__kwdefaults__ or imports_in(code)
    return bool(has_more or set(code.co_freevars) - {"__class__"})
