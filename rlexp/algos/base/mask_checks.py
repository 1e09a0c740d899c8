"""Refuses a user's agent that would learn from forbidden actions without a sign of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rlexp.core.shared import users_functions
from rlexp.core.situation import masks_read
from rlexp.core.user_code import is_users, names_in
from rlexp.errors import UserError

_SIGNS = {"masked", "allowed", "next_mask"}
_WHAT_TO_DO = (
    "Pass the scores of each choice and each target through self.masked(scores, obs). If it has "
    "no need to, give it honours_masks = True. Or ignore the mask, with env.masks=false."
)
_ON_BLENDING = (
    " With an action mask, a forbidden action's value is -1e30. If your code takes a mean or a sum "
    "over actions, take it over self.allowed(obs)."
)


def blending_advice(agent: Any) -> str:
    """For a run whose loss has blown up."""
    return _ON_BLENDING if agent.spec.masked and is_users(type(agent)) else ""


def check_masks(agent: Any) -> None:
    """For a new agent. It is trusted if it is one of ours, or if its code deals with masks."""
    if not (agent.spec.masked and is_users(type(agent))) or agent.honours_masks:
        return
    if any(names_in(function.__code__) & _SIGNS for function in users_functions(agent)):
        return
    if not hasattr(agent, "target_is_watched"):
        raise UserError(
            f"This env has an action mask, and {type(agent).__name__} doesn't use it. {_WHAT_TO_DO}"
        )
    agent.target_is_watched = True


@contextmanager
def requiring_next_mask(agent: Any) -> Iterator[None]:
    """Some network has to look at the mask of the next state, as ours all do."""
    with masks_read() as situations:
        yield
    if not any(situation.is_next for situation in situations):
        raise UserError(
            f"This env has an action mask, and the target of {type(agent).__name__} ignores which "
            f"actions the next state allows. {_WHAT_TO_DO}"
        )
