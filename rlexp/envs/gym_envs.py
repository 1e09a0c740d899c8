"""Gymnasium envs, stepped one after another."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rlexp.core.randomness import derive_seed
from rlexp.envs.batch import Envs
from rlexp.envs.make import make_env, time_limit
from rlexp.envs.settings import EnvSettings
from rlexp.envs.spaces import Actions, Observations
from rlexp.errors import RunFailed

LONGEST_REPLAY = 200_000  # steps of one episode that are remembered for a resume


class GymEnvs(Envs):
    transient = (*Envs.transient, "members", "history", "lives")

    def __init__(self, settings: EnvSettings, count: int, seed: int, **make_kwargs: Any) -> None:
        self.members: list[gym.Env] = [make_env(settings, **make_kwargs) for _ in range(count)]
        first = self.members[0]
        spaces = (
            Observations(first.observation_space),
            Actions(first.action_space, settings.n_actions),
        )
        super().__init__(settings, count, seed, spaces, time_limit(settings))
        self.history: list[list[list[float]]] = [[] for _ in range(count)]
        self.lives = [0] * count

    def start(self) -> None:
        for index in self.arrays.end.nonzero()[0].tolist():
            self.history[index] = []
            self._start(index, int(self.arrays.episode[index]) + 1)

    def _start(self, index: int, episode: int) -> None:
        """Each episode has a seed of its own, so it can be played again."""
        obs, info = self.members[index].reset(seed=derive_seed(self.seed, index, episode) % 2**31)
        self.arrays.frame[index] = self.observations.encode(obs)
        self.lives[index] = info.get("lives", 0)

    def step(self) -> None:
        for index, command in enumerate(self.arrays.command.tolist()):
            if len(history := self.history[index]) < LONGEST_REPLAY:
                history.append(command)
            self._step(index, command)

    def _step(self, index: int, command: list[float]) -> None:
        arrays, action = self.arrays, self.actions.to_env(command)
        obs, reward, terminated, truncated, info = self.members[index].step(action)
        arrays.frame[index] = self.observations.encode(obs)
        arrays.reward[index] = reward.item() if isinstance(reward, np.ndarray) else reward
        arrays.terminated[index], arrays.truncated[index] = terminated, truncated
        if not math.isfinite(arrays.reward[index]):
            raise RunFailed(f"the env gave a reward of {reward}")
        if self.settings.life_loss_is_terminal:
            lives, self.lives[index] = self.lives[index], info.get("lives", 0)
            arrays.lost_life[index] = self.lives[index] < lives

    def histories(self) -> dict[str, Tensor]:
        """The commands since each env's last reset."""
        return {
            f"history.{index}": torch.from_numpy(np.array(commands, float))
            for index, commands in enumerate(self.history)
        }

    def replay(self, histories: dict[str, Tensor]) -> bool:
        frames, totals = self.arrays.frame.copy(), np.zeros(len(self.members))
        for index in range(len(self.members)):
            self.history[index] = histories[f"history.{index}"].tolist()
            self._start(index, int(self.arrays.episode[index]))
            for command in self.history[index]:
                self._step(index, command)
                totals[index] += self.arrays.reward[index]
                if self.terminated[index] or self.truncated[index]:
                    return False
        return (
            [len(commands) for commands in self.history] == self.length.tolist()
            and np.array_equal(frames, self.arrays.frame)
            and np.array_equal(totals, self.arrays.total)
        )

    def close(self) -> None:
        for env in self.members:
            env.close()
