"""What a network must know of an observation besides its numbers: its mask and its carry.

These travel with the observation's tensor. So `self.actor(batch.obs)` and `self.target(next_obs)`
honour masks and have memory, and the algorithm that calls them needn't know.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from torch import Tensor

from rlexp.errors import UserError


class Sequences(NamedTuple):
    """Rows in time order: `length` steps of `width` envs side by side, then the next such block."""

    length: int
    width: int


class Situation(NamedTuple):
    known: dict[str, Tensor]  # by name, each with a row for each observation
    end: Tensor | None = None  # where an episode ends, if the rows are steps
    sequences: Sequences | None = None
    carry: dict[str, Tensor] | None = None  # while acting: where a memory leaves its new state
    is_next: bool = False


_masks_read: ContextVar[list[Situation] | None] = ContextVar("masks_read", default=None)


@contextmanager
def masks_read() -> Iterator[list[Situation]]:
    """Collects the situations whose masks are read."""
    situations: list[Situation] = []
    token = _masks_read.set(situations)
    try:
        yield situations
    finally:
        _masks_read.reset(token)


def is_for_networks(column: str) -> bool:
    return column == "mask" or column.endswith("_memory")


def situated(obs: Tensor, situation: Situation | None) -> Tensor:
    """The same observations, in that situation."""
    if situation is None or not situation.known:
        return obs
    view = obs.view_as(obs)
    vars(view)["situation"] = situation
    return view


def situation_of(obs: Tensor) -> Situation | None:
    return vars(obs).get("situation")


def like(obs: Tensor, changed: Tensor) -> Tensor:
    """`changed` was computed from `obs`, row by row, and keeps its mask and its carry."""
    return situated(changed, situation_of(obs))


def known_of(obs: Tensor, name: str) -> Tensor:
    situation = situation_of(obs)
    if situation is None or name not in situation.known:
        raise UserError(
            f"A network was given observations that have lost their {name.rpartition('_')[2]}. "
            "Give it obs or next_obs as they came, or after a change: like(obs, changed), from "
            "rlexp.algos. To keep or choose steps, keep whole batches and use batch.rows(index)."
        )
    if name == "mask" and (situations := _masks_read.get()) is not None:
        situations.append(situation)
    return situation.known[name]


def known_before_and_after(extras: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], ...]:
    """Of a step's columns, those that go with `obs` and those that go with `next_obs`."""
    names = [name for name in extras if is_for_networks(name) and f"next_{name}" in extras]
    return tuple({name: extras[prefix + name] for name in names} for prefix in ("", "next_"))
