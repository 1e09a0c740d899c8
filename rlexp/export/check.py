"""Holds an exported file against the policy that it came from, on the env's real observations."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from rlexp.core.holdings import walk
from rlexp.envs.make import make_env
from rlexp.envs.masks import read_mask
from rlexp.errors import UserError
from rlexp.export.graph import Feed, Graph
from rlexp.training.saved_policy import SavedPolicy

_STEPS, _FEWEST_STEPS, _SECONDS = 1_000, 20, 20  # a slow env gets fewer steps
_LONGEST_EPISODE, _RANDOM_SHARE, _BATCH = 250, 0.2, 32
_TOLERANCE = 1e-4  # of a continuous action, as a share of its range
_ROUNDING, _TRIES = 1e-6, 20


class Seen(NamedTuple):
    obs: Any
    mask: np.ndarray | None
    is_first: bool
    action: Any  # the policy's


def play(policy: SavedPolicy) -> Iterator[Seen]:
    """Some actions are random, so that a policy which is stuck still sees many states."""
    random, spec = np.random.default_rng(0), policy.spec
    longest = min(spec.max_episode_steps or _LONGEST_EPISODE, _LONGEST_EPISODE)
    deadline, length = time.monotonic() + _SECONDS, 0
    with closing(make_env(policy.known)) as env:
        for step in range(_STEPS):
            if step >= _FEWEST_STEPS and time.monotonic() > deadline:
                return
            if length == 0:
                obs, info = env.reset(seed=step if step == 0 else None)
                policy.reset()
            mask = read_mask(env, obs, info, spec.choices) if spec.masked else None
            yield Seen(obs, mask, length == 0, action := policy(obs, mask))
            if random.random() < _RANDOM_SHARE:
                action = policy.actions.sample(random, mask)
            obs, _, terminated, truncated, info = env.step(action)
            length = 0 if terminated or truncated or length + 1 == longest else length + 1


class Agreement(NamedTuple):
    observations: int
    ties: int  # where rounding alone chose another of the best actions


def check(
    run: Callable[[Feed], list[np.ndarray]], graph: Graph, policy: SavedPolicy, in_batches: bool
) -> Agreement:
    """Raises UserError at the first action that differs."""
    first: list[tuple[Feed, Any]] = []
    count, ties, carry = 0, 0, None
    for count, seen in enumerate(play(policy), 1):  # noqa: B007
        feed = graph.feed(seen.obs, seen.mask, None if seen.is_first else carry)
        actions, *rest = run(feed)
        carry = rest[0] if rest else None
        ties += _is_a_tie(graph, feed, actions[0], seen.action)
        first += [(feed, seen.action)] if len(first) < _BATCH else []
    if in_batches:
        batch = {name: np.concatenate([feed[name] for feed, _ in first]) for name in graph.inputs}
        for (feed, expected), action in zip(first, run(batch)[0], strict=True):
            _is_a_tie(graph, feed, action, expected)
    return Agreement(count, ties)


def _is_a_tie(graph: Graph, feed: Feed, action: Any, expected: Any) -> bool:
    """False if they agree. They may differ only if rounding can bring either about."""
    if _agree(graph, action, expected):
        return False
    near = [_with_other_rounding(graph, feed) for _ in range(_TRIES)]
    if all(any(_agree(graph, other, wanted) for other in near) for wanted in (action, expected)):
        return True
    raise UserError(
        f"The exported policy chose {action} where the run's chose {expected}, so nothing was "
        "written. An export holds only tensor code: no Python that changes from call to call, "
        "and nothing random."
    )


def _agree(graph: Graph, action: Any, expected: Any) -> bool:
    actions, space = graph.actions, graph.actions.space
    if np.shape(action) != np.shape(expected):
        return False
    if actions.choices or space.dtype.kind != "f":
        return np.array_equal(action, expected)
    scale = space.high.astype(float) - space.low if actions.bounded else 1 + np.abs(expected)
    return bool((np.abs(action - expected) <= _TOLERANCE * scale).all())


@torch.no_grad()
def _with_other_rounding(graph: Graph, feed: Feed) -> Any:
    """The action, with each weight changed in its last digits."""
    weights = [part for _, part in walk(graph.agent, "", {}) if isinstance(part, nn.Parameter)]
    before = [weight.clone() for weight in weights]
    try:
        for weight in weights:
            weight.mul_(1 + _ROUNDING * torch.randn_like(weight))
        return graph(*map(torch.from_numpy, feed.values()))[0][0].numpy()
    finally:
        for weight, value in zip(weights, before, strict=True):
            weight.copy_(value)
