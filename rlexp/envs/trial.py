"""Tries an env out before a run is made: does it do what it declares, and can there be two?"""

import random
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.utils.passive_env_checker import check_action_space, check_observation_space

from rlexp.core.descriptions import describe
from rlexp.core.randomness import globals_restored, seed_globals
from rlexp.envs import masks
from rlexp.envs.actions import Actions
from rlexp.envs.build import is_users_tensor_env
from rlexp.envs.checks import check_reset, check_step, where_defined, where_raised
from rlexp.envs.make import is_stock, layers, make_env, time_limit
from rlexp.envs.memory import Memory
from rlexp.envs.observations import Observations
from rlexp.envs.registry import is_taxi, tensor_class
from rlexp.envs.settings import EnvSettings
from rlexp.envs.tensor_trial import try_a_batch
from rlexp.errors import UserError

_FEWEST_STEPS, _MOST_STEPS, _PATIENCE = 24, 256, 0.2  # it plays on to an episode's end, if quick
_FAR = 1e3  # so many times its spread, or 1: float32 then keeps four digits of a feature at most
_OUR_OWN = {
    gym.wrappers.NormalizeObservation: "algo.normalise_observations",
    gym.wrappers.NormalizeReward: "algo.normalise_rewards",
}
_FOR_TENSOR_ENVS = {
    "Boolean value of Tensor": "Each env needs its own choice: use torch.where in place of `if`",
    "np_random": "Draw with torch.rand and its kin",
}


class Findings(NamedTuple):
    origin: list[float] = []  # what to subtract from observations that float32 would blur
    one_copy: str | None = None  # why there can't be two at once
    seed_once: bool = False
    notes: list[str] = []
    has_masks: bool = False
    keeps_to_itself: bool = True  # whether its copies would play alike in separate processes


def try_out(settings: EnvSettings, with_a_second_copy: bool) -> Findings:
    """`settings.masks` says whether to look for masks."""
    if is_stock(settings):
        return Findings(has_masks=bool(settings.masks) and is_taxi(settings.id))
    with globals_restored(), ExitStack() as copies:
        seed_globals(0)
        untouched = _generators()
        with _refusing(settings, None, "__init__"):
            env = copies.enter_context(closing(make_env(settings)))
            _check_declarations(env)
        trial, shared = _Trial(settings, env), _shared_by_copies(env)
        keeps_to_itself = _generators() == untouched
        first = trial.first_play()
        keeps_to_itself &= _generators() == untouched
        if is_users_tensor_env(settings):
            with _refusing(settings, None, "step"):
                try_a_batch(settings.model_copy(update={"masks": trial.has_masks}))
        one_copy = trial.try_a_second_copy(first, copies) if with_a_second_copy else None
        return Findings(
            _origin(first) if trial.has_more_digits else [],
            one_copy,
            trial.rewinds_when_seeded(),
            trial.notes,
            trial.has_masks,
            keeps_to_itself and trial.copies_agree and _shared_by_copies(env) == shared,
        )


def seconds_a_step(settings: EnvSettings) -> float:
    with globals_restored(), closing(make_env(settings)) as env:
        trial = _Trial(settings, env)
        trial.first_play()
        return float(np.median(trial.seconds))


def _generators() -> list[Any]:
    generators = random._inst, np.random.mtrand._rand, torch.default_generator
    return [*map(describe, generators)]


def _shared_by_copies(env: gym.Env) -> dict[str, Any]:
    """The globals and class attributes that its code names."""
    return {path: now for path, now in Memory(env).now.items() if path.startswith("shared")}


def _origin(seen: list[np.ndarray]) -> list[float]:
    start = seen[0]
    if start.ndim > 1:
        return []
    spread = np.ptp([frame[: len(start)] for frame in seen], axis=0)
    is_far = np.abs(start) > _FAR * np.where(spread > 0, np.minimum(spread, 1), 1)
    return np.where(is_far, start, 0.0).tolist() if is_far.any() else []


@contextmanager
def _refusing(settings: EnvSettings, env: gym.Env | None, method: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raised_at = where_raised(error)
        place = raised_at or (env and where_defined(env, method))
        cause = f"{type(error).__name__}: {error}".removesuffix(": ") if raised_at else str(error)
        if method == "__init__" and "required" in cause and "argument" in cause:
            cause = f"{cause.partition(' was raised')[0]}. Give it as env.kwargs.NAME=VALUE"
        for sign, advice in _FOR_TENSOR_ENVS.items() if tensor_class(settings.id) else ():
            cause = f"{cause.rstrip('.')}. {advice}" if sign in cause else cause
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


def _reset(env: gym.Env, seed: int | None) -> Any:
    try:
        return env.reset(seed=seed)
    except TypeError as error:
        if not re.search("keyword argument '(seed|options)'", str(error)):
            raise
        place = where_defined(env.unwrapped, "reset") or where_defined(env, "reset")
        raise UserError(
            f"reset takes no seed and options ({place}): {error}. Write `def reset(self, *, "
            "seed=None, options=None)`, and start it with `super().reset(seed=seed)`."
        ) from None


class _Trial:
    def __init__(self, settings: EnvSettings, env: gym.Env) -> None:
        self.settings, self.env, self.limit = settings, env, time_limit(settings)
        self.observations = Observations(env.observation_space)
        self.actions = Actions(env.action_space, None)
        self.actions.integer = np.int64
        self.steps, self.played, self.ended = _MOST_STEPS, 0, 0
        self.copies_agree = True
        self.seconds: list[float] = []
        self.has_masks = self.lacks_masks = self.has_more_digits = False
        self.notes = [f"{name} is text, and is left out." for name in self.observations.left_out]

    def episodes(self, env: gym.Env, seed: int) -> Iterator[np.ndarray]:
        """Each observation and reward of a few random steps."""
        length, ended, dice = 0, True, np.random.default_rng(0)
        result: Any
        for _ in range(self.steps):
            if ended:
                with _refusing(self.settings, env, "reset"):
                    check_reset(result := _reset(env, seed := seed + 1))
                    first, mask = self._finite(result[0]), self._mask(env, *result)
                length = 0
                yield first
            with _refusing(self.settings, env, "step"):
                action, started = self.actions.sample(dice, mask), time.perf_counter()
                result = env.step(action)
                self.seconds.append(time.perf_counter() - started)
                check_step(result)
                length += 1
                ended = result[2] or result[3] or length == self.limit
                frame = self._finite(result[0])
                mask = None if ended else self._mask(env, result[0], result[4])
            self.played, self.ended = self.played + 1, self.ended + bool(ended)
            yield np.append(frame, [np.ravel(result[1])[0], ended])

    def _mask(self, env: gym.Env, obs: Any, info: dict) -> np.ndarray | None:
        if not (self.settings.masks and (choices := self.actions.choices)):
            return None
        if not masks.offered(env, obs, info):
            self.lacks_masks = True
        elif self.lacks_masks:
            raise ValueError(masks.ONLY_AT_TIMES)
        else:
            self.has_masks = True
        if not self.has_masks:
            return None
        masks.require_agreement(env, obs, info, choices)
        mask = masks.read_mask(env, obs, info, choices)
        if not masks.allow_each_dimension(mask, choices):
            raise ValueError(masks.NO_ACTION)
        return mask

    def _finite(self, obs: Any) -> np.ndarray:
        kinds = (np.result_type(part, np.float32) for part in self.observations.read(obs))
        self.has_more_digits |= any(kind != np.float32 for kind in kinds)
        frame = np.array(self.observations.encode(obs))
        if not np.isfinite(frame).all():
            raise ValueError("its observation holds NaN or infinity. Replace those with numbers")
        return frame

    def first_play(self) -> list[np.ndarray]:
        """It settles how many steps every later play has."""
        seed_globals(0)
        seen, deadline = [], time.monotonic() + _PATIENCE
        for frame in self.episodes(self.env, seed=0):
            seen.append(frame)
            if self.played >= _FEWEST_STEPS and (self.ended or time.monotonic() > deadline):
                break
        self.steps = self.played
        return seen

    def rewinds_when_seeded(self) -> bool:
        """Whether every seed gives the same start, though it moves on when given none."""
        with _refusing(self.settings, self.env, "reset"):
            first, *others = (self._finite(_reset(self.env, seed)[0]) for seed in range(6))
            if not all(np.array_equal(first, other) for other in others):
                return False
            return any(
                not np.array_equal(first, self._finite(_reset(self.env, None)[0])) for _ in range(2)
            )

    def play(
        self, meanwhile: Callable[[], Any] = lambda: None, env: gym.Env | None = None
    ) -> list[np.ndarray]:
        seed_globals(0)  # copies that draw from the global generators don't share a world
        seen = []
        for frame in self.episodes(env or self.env, seed=0):
            seen.append(frame)
            with globals_restored():
                meanwhile()
        return seen

    def try_a_second_copy(self, alone: list[np.ndarray], copies: ExitStack) -> str | None:
        repeats_itself = _same(alone, self.play())
        try:
            seed_globals(0)
            second = make_env(self.settings)
            copies.callback(_close_quietly, second)
            self.copies_agree = _same(alone, self.play(env=second))
            others = self.episodes(second, seed=1_000)
            in_company = self.play(lambda: next(others, None))
        except Exception as error:
            return f"a second copy fails ({str(error).rstrip('.')})"
        # One that changes from episode to episode by itself differs once more when alone again.
        if repeats_itself and not _same(alone, in_company) and _same(alone, self.play()):
            return "stepping one copy changes another"
        if not self.copies_agree:
            self.notes.append(
                f"two new copies of {self.settings.id} play differently with the same seed, so "
                "runs won't repeat. Start reset with `super().reset(seed=seed)`, and draw only "
                "from self.np_random."
            )
        return None


def _same(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def _close_quietly(env: gym.Env) -> None:
    with suppress(Exception):  # closing the first copy may have closed this one
        env.close()
