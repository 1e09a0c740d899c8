"""Makes one Gymnasium env from the settings, or says why it can't."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym

from rlexp.core.plugins import load_class
from rlexp.envs.minatar import ForgetLastAction
from rlexp.envs.registry import is_known, registration, tensor_class
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError


def is_stock(settings: EnvSettings) -> bool:
    """Whether it is a well-known env with no wrapper on top, which needs no watching."""
    return is_known(settings.id) and not settings.wrappers


def time_limit(settings: EnvSettings) -> int | None:
    if settings.max_episode_steps:
        return settings.max_episode_steps
    if tensor_class(settings.id):  # its __init__ may set the limit
        bare: Any = make_env(settings.model_copy(update={"wrappers": [], "max_episode_steps": 1}))
        return bare.unwrapped.original.max_episode_steps
    return registration(settings.id).max_episode_steps


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """Each wrapper from the outside in, and then the env."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def has_inner_limit(settings: EnvSettings) -> bool:
    """Wrappers go around Gymnasium's own TimeLimit, as under `gym.make`: they may read it, or take
    several steps for one. Without them, rlexp counts the steps itself, which is quicker."""
    wrapped = settings.wrappers or registration(settings.id).additional_wrappers
    return bool(wrapped and time_limit(settings))


def make_env(settings: EnvSettings, **extra_kwargs: Any) -> gym.Env:
    limit = time_limit(settings) if has_inner_limit(settings) else None
    spec = replace(registration(settings.id), max_episode_steps=limit)
    kwargs = copy.deepcopy(settings.kwargs) | extra_kwargs
    if "max_episode_steps" in kwargs:
        raise UserError("Set env.max_episode_steps, not env.kwargs.max_episode_steps.")
    given = spec.kwargs | kwargs
    if "frozen_lake:" in str(spec.entry_point) and not (given.get("desc") or given.get("map_name")):
        from gymnasium.envs.toy_text.frozen_lake import generate_random_map

        kwargs["desc"] = generate_random_map(seed=0)  # or each copy would have a lake of its own
    try:
        if settings.atari_preprocessing:
            from rlexp.envs.atari import Atari

            env: gym.Env = Atari(spec, **kwargs)
            env = gym.wrappers.TimeLimit(env, limit) if limit else env
        else:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                env = gym.make(spec, disable_env_checker=True, **kwargs)
        if str(spec.entry_point).startswith("minatar."):
            env = ForgetLastAction(env)
        for wrapper in settings.wrappers:
            reference = (
                wrapper.name if ":" in wrapper.name else f"gymnasium.wrappers:{wrapper.name}"
            )
            env = load_class(reference, gym.Wrapper, "env.wrappers")(env, **wrapper.kwargs)
    except (gym.error.Error, ImportError) as error:
        raise UserError(f"Can't make {settings.id}: {str(error).splitlines()[0]}") from None
    except (TypeError, KeyError, ValueError) as error:
        if not (kwargs or settings.wrappers):
            raise
        cause = str(error).partition(" was raised from")[0]
        raise UserError(
            f"Can't make {settings.id}: {cause}. Check env.kwargs and env.wrappers."
        ) from None
    return env
