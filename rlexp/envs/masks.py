"""Finds the action mask that an env offers, in any of the three usual places."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

_NAMES = ("action_mask", "action_masks")
NO_ACTION = (
    "the action mask allows no action, and the episode hasn't ended. End it there, or allow an "
    "action that does nothing"
)
ONLY_AT_TIMES = (
    "it gives an action mask only some of the time. Give one with every observation, the first "
    "included, or set env.masks=false"
)


def _offers(env: gym.Env, obs: Any, info: dict) -> Iterator[tuple[str, Any]]:
    for label, holder in (("info", info), ("obs", obs)):
        if type(holder) is dict or isinstance(holder, Mapping):
            for name in _NAMES:
                if name in holder:
                    yield f'{label}["{name}"]', holder[name]
    if env.has_wrapper_attr("action_masks"):
        method = env.get_wrapper_attr("action_masks")
        yield "action_masks()", method() if callable(method) else method


def offered(env: gym.Env, obs: Any, info: dict) -> dict[str, Any]:
    """Each place that has a mask now, and that mask."""
    return dict(_offers(env, obs, info))


def as_flags(mask: Any, choices: tuple[int, ...], place: str) -> np.ndarray:
    """One flag for each option of each dimension of the action."""
    is_in_bytes = type(mask) is np.ndarray and mask.dtype.char in "?bB"
    if is_in_bytes and mask.shape == (sum(choices),) and not mask.tobytes().strip(b"\0\1"):
        return mask.astype(bool)  # the usual case, quickly
    is_by_dimension = isinstance(mask, tuple | list) and len(mask) and np.ndim(mask[0])
    flat = np.concatenate([np.ravel(part) for part in mask]) if is_by_dimension else np.ravel(mask)
    fits = len(flat) == sum(choices) and flat.dtype.kind in "biuf"
    if not fits or (flat.dtype != bool and not ((flat == 0) | (flat == 1)).all()):
        wanted = f"each of the {sum(choices)} actions"
        if len(choices) > 1:
            wanted = f"each option of each dimension ({' + '.join(map(str, choices))})"
        came = " ".join(repr(mask).split()) if len(flat) <= 12 else f"one of {len(flat)} values"
        raise ValueError(
            f"{place} needs True or False for {wanted}, True where it is allowed, and {came} came. "
            "To ignore it, set env.masks=false"
        )
    return flat.astype(bool)


def read_mask(
    env: gym.Env, obs: Any, info: dict, choices: tuple[int, ...], has_ended: bool = False
) -> np.ndarray:
    for place, mask in _offers(env, obs, info):
        return as_flags(mask, choices, place)
    if not has_ended:
        raise ValueError(ONLY_AT_TIMES)
    return np.ones(sum(choices), bool)


def mask_part(keys: Container[Any]) -> str | None:
    """Which of an observation's keys holds its mask."""
    return next((name for name in _NAMES if name in keys), None)


def given_mask(obs: Any, mask: Any, choices: tuple[int, ...]) -> np.ndarray:
    """The mask that a saved policy is called with, or else the one in the observation."""
    if mask is None:
        if not (isinstance(obs, Mapping) and (name := mask_part(obs))):
            raise ValueError(
                "This run was trained with action masks, so call policy(obs, mask), with "
                'info["action_mask"] or env.action_masks().'
            )
        mask = obs[name]
    flags = as_flags(mask, choices, "The mask")
    if not allow_each_dimension(flags, choices):
        raise ValueError("The mask allows no action.")
    return flags


def require_agreement(env: gym.Env, obs: Any, info: dict, choices: tuple[int, ...]) -> None:
    masks = {at: as_flags(mask, choices, at) for at, mask in offered(env, obs, info).items()}
    if len({mask.tobytes() for mask in masks.values()}) > 1:
        raise ValueError(f"its action masks differ: {' and '.join(masks)}. Keep one of them")


def allow_each_dimension(mask: np.ndarray, choices: tuple[int, ...]) -> bool:
    return all(part.any() for part in np.split(mask, np.cumsum(choices)[:-1]))
