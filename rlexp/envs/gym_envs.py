"""Gymnasium envs, stepped one after another."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlexp.core.randomness import derive_seed
from rlexp.core.state import Snapshot
from rlexp.envs.actions import Actions
from rlexp.envs.batch import Envs
from rlexp.envs.checks import check_reset, check_step, where_defined
from rlexp.envs.make import has_inner_limit, is_stock, layers, make_env, time_limit
from rlexp.envs.memory import Memory
from rlexp.envs.observations import Observations
from rlexp.envs.settings import EnvSettings
from rlexp.errors import RunFailed
from rlexp.runs.checkpoint import Checkpoint

LONGEST_REPLAY = 200_000  # steps of one episode that are remembered for a resume


class GymEnvs(Envs):
    transient = (*Envs.transient, "members", "history", "lives", "memories", "inner_limit")

    def __init__(self, settings: EnvSettings, count: int, seed: int, **make_kwargs: Any) -> None:
        self.members: list[gym.Env] = [make_env(settings, **make_kwargs) for _ in range(count)]
        first = self.members[0]
        observations = Observations(first.observation_space, settings.origin)
        spaces = observations, Actions(first.action_space, settings.n_actions)
        super().__init__(settings, count, seed, spaces, time_limit(settings))
        self.history: list[list[list[float]]] = [[] for _ in range(count)]
        self.lives = [0] * count
        self.memories: list[Memory] = []
        self.inner_limit: Any = None
        if has_inner_limit(settings):
            self.limit = None
            self.inner_limit = [x for x in layers(first) if type(x) is gym.wrappers.TimeLimit][-1]

    def prepare_to_save(self) -> None:
        if not is_stock(self.settings):
            self.memories = [Memory(env, f"env{index}") for index, env in enumerate(self.members)]

    def start(self) -> None:
        if self.inner_limit:
            self.inner_limit._max_episode_steps = self.spec.max_episode_steps
        for index in self.arrays.end.nonzero()[0].tolist():
            self.history[index] = []
            self._start(index, int(self.arrays.episode[index]) + 1)

    def _start(self, index: int, episode: int) -> None:
        """Each episode has a seed of its own, so it can be played again."""
        result = self.members[index].reset(seed=derive_seed(self.seed, index, episode) % 2**31)
        try:
            check_reset(result)
            self.arrays.frame[index] = self.observations.encode(result[0])
        except ValueError as error:
            raise self._blamed(error, "reset") from None
        self.lives[index] = result[1].get("lives", 0)

    def step(self) -> None:
        for index, command in enumerate(self.arrays.command.tolist()):
            if len(history := self.history[index]) < LONGEST_REPLAY:
                history.append(command)
            self._step(index, command)

    def _step(self, index: int, command: list[float]) -> None:
        arrays, result = self.arrays, self.members[index].step(self.actions.to_env(command))
        try:
            obs, reward, terminated, truncated, info = result
            arrays.frame[index] = self.observations.encode(obs)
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

    def save(self) -> Snapshot:
        """The commands since each env's last reset, and what it has kept from before that."""
        kept = [memory.save() for memory in self.memories]
        tensors = {name: tensor for snapshot in kept for name, tensor in snapshot.tensors.items()}
        for index, commands in enumerate(self.history):
            tensors[f"history.{index}"] = torch.from_numpy(np.array(commands, float))
        return Snapshot({"members": [snapshot.changes for snapshot in kept]}, tensors)

    def restore(self, saved: Checkpoint) -> str | None:
        histories, kept = saved.tensors("history."), saved.values["envs"].get("members")
        self.history = [histories[f"history.{i}"].tolist() for i in range(len(self.members))]
        frames = self.arrays.frame.copy()

        def replay() -> bool:
            return all(self._replays(index, frame) for index, frame in enumerate(frames))

        def differences() -> list[str]:
            pairs = zip(self.memories, kept, strict=False)
            return [name for memory, changes in pairs for name in memory.restore(changes, saved)]

        repeats = replay()
        if kept is None:  # format 1 has no record, so see whether one more episode leaves a trace
            once = [memory.save().changes for memory in self.memories]
            repeats = repeats and (not once or replay())
            twice = [memory.save().changes for memory in self.memories]
            left = [".state from earlier episodes"] * (repr(once) != repr(twice))
        else:
            left = differences()
            if kept and not repeats:  # the episode may depend on what the env had kept
                repeats, left = replay(), differences()
        if not repeats:
            self.arrays.end[:] = True
            return "the env didn't repeat its episode, so a new one was started"
        return f"the env's {left[0].partition('.')[2]} couldn't be restored" if left else None

    def _replays(self, index: int, frame: np.ndarray) -> bool:
        self._start(index, int(self.arrays.episode[index]))
        total = 0.0
        for command in self.history[index]:
            self._step(index, command)
            total += self.arrays.reward[index]
            if self.terminated[index] or self.truncated[index]:
                return False
        is_whole = len(self.history[index]) == self.length[index]
        return bool(is_whole and total == self.total[index]) and np.array_equal(
            frame, self.arrays.frame[index]
        )

    def close(self) -> None:
        for env in self.members:
            env.close()
