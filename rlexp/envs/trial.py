"""Tries an env out before a run is made: does it do what it declares, and can there be two?"""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.passive_env_checker import check_action_space, check_observation_space

from rlexp.core.randomness import globals_restored, seed_globals
from rlexp.envs.actions import Actions
from rlexp.envs.checks import check_reset, check_step, where_defined, where_raised
from rlexp.envs.make import layers, make_env, time_limit
from rlexp.envs.observations import Observations
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError

_STEPS = 24
_FAR = 1e3  # beyond this, float32 keeps no more than four digits after the point
_OUR_OWN = {
    gym.wrappers.NormalizeObservation: "algo.normalise_observations",
    gym.wrappers.NormalizeReward: "algo.normalise_rewards",
}


class Findings(NamedTuple):
    origin: list[float] = []  # what to subtract from observations that float32 would blur
    one_copy: str | None = None  # why there can't be two at once
    left_out: list[str] = []  # parts of the observation


def try_out(settings: EnvSettings, with_a_second_copy: bool) -> Findings:
    with globals_restored(), ExitStack() as copies:
        with _refusing(settings, None, "__init__"):
            env = copies.enter_context(closing(make_env(settings)))
            _check_declarations(env)
        trial = _Trial(settings, env)
        first = trial.play()
        one_copy = trial.try_a_second_copy(first, copies) if with_a_second_copy else None
    start = first[0]
    is_far = (np.abs(start) > _FAR) & (start.dtype != np.float32) & (start.ndim == 1)
    origin = np.where(is_far, start.astype(float).round(), 0).tolist() if is_far.any() else []
    return Findings(origin, one_copy, trial.observations.left_out)


@contextmanager
def _refusing(settings: EnvSettings, env: gym.Env | None, method: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raised_at = where_raised(error)
        place = raised_at or (env and where_defined(env, method))
        cause = f"{type(error).__name__}: {error}" if raised_at else str(error)
        raise UserError(
            f"{settings.id} fails in {method}{f' ({place})' if place else ''}: {cause.rstrip('.')}."
        ) from None


def _check_declarations(env: gym.Env) -> None:
    with warnings.catch_warnings(action="ignore"):  # they are about what is merely sloppy
        for name, check in (
            ("observation", check_observation_space),
            ("action", check_action_space),
        ):
            if not hasattr(env.unwrapped, f"{name}_space"):
                raise ValueError(f"it has no {name}_space. Set one from gymnasium.spaces")
            check(getattr(env, f"{name}_space"))
    for layer in layers(env):
        for kind, key in _OUR_OWN.items():
            if isinstance(layer, kind):
                raise UserError(
                    f"{kind.__name__} keeps statistics that no checkpoint or saved policy would "
                    f"have, so scores would be wrong. Drop it, and set {key}=true."
                )
        try:
            inspect.signature(layer.reset).bind(seed=0, options=None)
        except TypeError:
            raise UserError(
                f"{type(layer).__name__}.reset takes no seed and options "
                f"({where_defined(layer, 'reset')}). Write `def reset(self, *, seed=None, "
                "options=None)`, and start it with `super().reset(seed=seed)`."
            ) from None


class _Trial:
    def __init__(self, settings: EnvSettings, env: gym.Env) -> None:
        self.settings, self.env, self.limit = settings, env, time_limit(settings)
        self.observations = Observations(env.observation_space)
        actions, random = Actions(env.action_space, None), np.random.default_rng(0)
        self.actions = [actions.sample(random) for _ in range(_STEPS)]

    def episodes(self, env: gym.Env, seed: int) -> Iterator[np.ndarray]:
        """Each observation and reward of a few random steps."""
        length, ended = 0, True
        result: Any
        for action in copy.deepcopy(self.actions):
            if ended:
                with _refusing(self.settings, env, "reset"):
                    check_reset(result := env.reset(seed=(seed := seed + 1)))
                    first = self._finite(result[0])
                length = 0
                yield first
            with _refusing(self.settings, env, "step"):
                check_step(result := env.step(action))
                frame = self._finite(result[0])
            length += 1
            ended = result[2] or result[3] or length == self.limit
            yield np.append(frame, [np.ravel(result[1])[0], ended])

    def _finite(self, obs: Any) -> np.ndarray:
        frame = np.array(self.observations.encode(obs))
        if not np.isfinite(frame).all():
            raise ValueError("its observation holds NaN or infinity. Replace those with numbers")
        return frame

    def play(self, meanwhile: Callable[[], Any] = lambda: None) -> list[np.ndarray]:
        seed_globals(0)  # copies that draw from the global generators don't share a world
        seen = []
        for frame in self.episodes(self.env, seed=0):
            seen.append(frame)
            with globals_restored():
                meanwhile()
        return seen

    def try_a_second_copy(self, alone: list[np.ndarray], copies: ExitStack) -> str | None:
        repeats_itself = _same(alone, self.play())
        try:
            second = make_env(self.settings)
            copies.callback(_close_quietly, second)
            others = self.episodes(second, seed=1_000)
            in_company = self.play(lambda: next(others, None))
        except Exception as error:
            return f"a second copy fails ({str(error).rstrip('.')})"
        # One that changes from episode to episode by itself differs once more when alone again.
        if repeats_itself and not _same(alone, in_company) and _same(alone, self.play()):
            return "stepping one copy changes another"
        return None


def _same(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def _close_quietly(env: gym.Env) -> None:
    with suppress(Exception):  # closing the first copy may have closed this one
        env.close()
