"""Gymnasium envs, stepped one after another."""

import math
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlexp.core.randomness import derive_seed
from rlexp.core.state import Snapshot
from rlexp.envs.batch import Envs
from rlexp.envs.checks import check_reset, check_step, where_defined
from rlexp.envs.make import has_inner_limit, is_stock, layers, make_env, time_limit
from rlexp.envs.masks import read_mask
from rlexp.envs.memory import Memory
from rlexp.envs.settings import EnvSettings
from rlexp.errors import RunFailed

LONGEST_REPLAY = 200_000  # steps of one episode that are remembered for a resume


def _innermost_limit(env: gym.Env) -> gym.Env:
    return [layer for layer in layers(env) if type(layer) is gym.wrappers.TimeLimit][-1]


class GymEnvs(Envs):
    transient = (*Envs.transient, "members", "history", "lives", "is_stock", "inner_limit")

    def __init__(
        self,
        settings: EnvSettings,
        count: int,
        seed: int,
        members: list[gym.Env] | None = None,
        first: int = 0,
        **make_kwargs: Any,
    ) -> None:
        """`first` is the number of the first env, if these are a share of a larger batch."""
        self.members = members or [make_env(settings, **make_kwargs) for _ in range(count)]
        self.first, env = first, self.members[0]
        spaces = env.observation_space, env.action_space
        super().__init__(settings, count, seed, spaces, time_limit(settings))
        self.history: list[list[list[float]]] = [[] for _ in range(count)]
        self.lives = [0] * count
        self.is_stock = is_stock(settings)
        self.actions.integer = int if self.is_stock else np.int64  # as Discrete.sample() gives
        self.inner_limit: Any = None
        if has_inner_limit(settings):
            self.limit = None
            self.inner_limit = _innermost_limit(env)

    def renew(self) -> None:
        if not self.is_stock:
            self.close()
            self.members = [make_env(self.settings) for _ in self.members]
            self.inner_limit = self.inner_limit and _innermost_limit(self.members[0])

    def start(self) -> None:
        if self.inner_limit:
            self.inner_limit._max_episode_steps = self.spec.max_episode_steps
        for index in self.arrays.end.nonzero()[0].tolist():
            self.history[index] = []
            self._start(index, int(self.arrays.episode[index]) + 1)

    def _start(self, index: int, episode: int) -> None:
        """Each episode has a seed of its own, so it can be played again."""
        is_seeded = episode == 1 or not self.settings.seed_once
        seed = derive_seed(self.seed, self.first + index, episode) % 2**31 if is_seeded else None
        result = self.members[index].reset(seed=seed)
        try:
            check_reset(result)
            self._see(index, *result)
        except ValueError as error:
            raise self._blamed(error, "reset") from None
        self.lives[index] = result[1].get("lives", 0)

    def _see(self, index: int, obs: Any, info: dict, has_ended: bool = False) -> None:
        observations = self.observations
        for part, raw in zip(observations.parts, self.arrays.raw, strict=False):
            raw[index] = part.read(observations.pick(obs, part) if part.keys else obs)
        if self.spec.masked:
            env, choices = self.members[index], self.spec.choices
            self.arrays.next_mask[index] = read_mask(env, obs, info, choices, has_ended)

    def step(self) -> None:
        if self.spec.masked:
            self.require_allowed()
        for index, command in enumerate(self.arrays.command.tolist()):
            if len(history := self.history[index]) < LONGEST_REPLAY:
                history.append(command)
            self._step(index, command)

    def _step(self, index: int, command: list[float]) -> None:
        arrays, result = self.arrays, self.members[index].step(self.actions.to_env(command))
        try:
            obs, reward, terminated, truncated, info = result
            self._see(index, obs, info, terminated or truncated)
            arrays.reward[index] = reward = (
                reward if type(reward) is float else np.asarray(reward).item() + 0
            )
            arrays.terminated[index], arrays.truncated[index] = terminated, truncated
        except (TypeError, ValueError) as error:
            raise self._blamed(error, "step", result) from None
        if not math.isfinite(reward):
            raise RunFailed(f"the env gave a reward of {reward}")
        if self.settings.life_loss_is_terminal:
            lives, self.lives[index] = self.lives[index], info.get("lives", 0)
            arrays.lost_life[index] = self.lives[index] < lives

    def _blamed(self, error: Exception, method: str, result: Any = None) -> RunFailed:
        try:
            if method == "step":
                check_step(result)
        except ValueError as plainer:
            error = plainer
        place = where_defined(self.members[0], method)
        return RunFailed(
            f"the env's {method} fails{f' ({place})' * bool(place)}: {str(error).rstrip('.')}"
        )

    def lift_limit(self) -> bool:
        limit = self.inner_limit
        if limit and limit._elapsed_steps >= limit._max_episode_steps and not self.terminated[0]:
            limit._max_episode_steps, self.arrays.end[0] = math.inf, False
        return super().lift_limit()

    def save(self) -> list[Snapshot]:
        """For each env: its Python state, and the commands since its last reset."""
        saved = []
        for env, commands in zip(self.members, self.history, strict=True):
            changes, tensors = Snapshot({}, {}) if self.is_stock else Memory(env).save()
            history = torch.from_numpy(np.array(commands, float))
            saved.append(Snapshot(changes, tensors | {"history": history}))
        return saved

    def may_touch_tensors(self) -> bool:
        return not self.is_stock and Memory(self.members[0]).leads_to_torch()

    def kept(self) -> Snapshot:
        return super().kept() if self.is_stock else Memory(self.members[0]).save()

    def take_after(self, other: Snapshot) -> None:
        """Make the first env like another copy, as far as that is safe."""
        if other.changes and Memory(self.members[0]).is_all_there_is:
            self._start(0, 1)  # so that it has made its objects
            if (memory := Memory(self.members[0])).is_all_there_is:
                memory.restore(other)

    def restore(self, saved: list[Snapshot]) -> str | None:
        self.history = [snapshot.tensors["history"].tolist() for snapshot in saved]
        left = list[str]()
        for index, snapshot in enumerate(saved):
            differences = self._restore(index, snapshot)
            if differences is None:
                self.arrays.end[:] = True
                return "the env didn't repeat itself, so a new episode was started"
            left += differences
        name = left and left[0].removeprefix("shared.").rpartition("env.")[2]
        return f"the env's {name} couldn't be restored" if left else None

    def _restore(self, index: int, saved: Snapshot) -> list[str] | None:
        """What still differs, or None if the episode can't go on."""
        env, replays = self.members[index], partial(self._replays, index)
        if self.is_stock:
            return [] if replays() else None
        if not saved.changes:  # format 1 has no record: see whether an episode leaves a trace
            once, twice = (replays() and repr(Memory(env).now) for _ in range(2))
            return ["state from earlier episodes"] * (once != twice) if once and twice else None
        new = Memory(env)
        if new.is_all_there_is:
            self._start(index, int(self.arrays.episode[index]))
            if (memory := Memory(env)).is_all_there_is and not memory.restore(saved):
                return []
        for _ in range(2):  # the episode may depend on what the first try puts back
            repeats, left = replays(), Memory(env).restore(saved, new)
            if repeats and not left:
                return []
        # Half a state may make no sense, so the env makes one of its own again.
        return left or ["state"] if replays() else None

    def _replays(self, index: int) -> bool:
        self._start(index, int(self.arrays.episode[index]))
        total = 0.0
        for command in self.history[index]:
            self._step(index, command)
            total += self.arrays.reward[index]
            if self.terminated[index] or self.truncated[index]:
                return False
        is_whole = len(self.history[index]) == self.length[index]
        seen = self.observations.features(self.raw)[index].to(self.frame.dtype)
        return bool(is_whole and total == self.total[index]) and seen.equal(self.frame[index])

    def close(self) -> None:
        for env in self.members:
            env.close()
