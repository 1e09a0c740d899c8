"""Makes one Gymnasium env from the settings, or says why it can't."""

import copy
import warnings
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from rlexp.core.plugins import import_module, load_class
from rlexp.envs.minatar import ForgetLastAction
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError, require_extra, suggest


def _registration(reference: str) -> gym.envs.registration.EnvSpec:
    module, _, env_id = reference.partition(":") if ":" in reference else ("", "", reference)
    if module:
        import_module(module)
    if env_id.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        require_extra("minatar", "minatar")
        import_module("minatar.gym").register_envs()
    if env_id.startswith("ALE/") or "NoFrameskip" in env_id:
        require_extra("ale_py", "atari")
    if env_id not in gym.registry and find_spec("ale_py"):
        import_module("ale_py")
    if env_id not in gym.registry:
        raise UserError(f"Gymnasium has no env {env_id}. {suggest(env_id, gym.registry, 8)}")
    registration = gym.registry[env_id]
    if "gymnasium.envs.box2d" in str(registration.entry_point):
        require_extra("Box2D", "box2d")
    return registration


def is_stock(settings: EnvSettings) -> bool:
    """Whether it is one of Gymnasium's own envs, with no wrapper on top."""
    entry_point = str(_registration(settings.id).entry_point)
    return entry_point.startswith("gymnasium.envs.") and not settings.wrappers


def time_limit(settings: EnvSettings) -> int | None:
    return settings.max_episode_steps or _registration(settings.id).max_episode_steps


def make_env(settings: EnvSettings, **extra_kwargs: Any) -> gym.Env:
    """Without its time limit: rlexp counts steps itself, since evaluation has to go past it."""
    registration = replace(_registration(settings.id), max_episode_steps=None)
    kwargs = copy.deepcopy(settings.kwargs) | extra_kwargs
    if "max_episode_steps" in kwargs:
        raise UserError("Set env.max_episode_steps, not env.kwargs.max_episode_steps.")
    try:
        if settings.atari_preprocessing:
            from rlexp.envs.atari import Atari

            env: gym.Env = Atari(registration, **kwargs)
        else:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                env = gym.make(registration, disable_env_checker=True, **kwargs)
        if str(registration.entry_point).startswith("minatar."):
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
