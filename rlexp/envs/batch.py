"""Gymnasium envs behind a set of tensors. Nothing resets by itself, so no step is ever false."""

import math
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rlexp.core.randomness import derive_seed
from rlexp.core.spec import Spec
from rlexp.envs.make import make_env, time_limit
from rlexp.envs.settings import EnvSettings
from rlexp.envs.spaces import Actions, Observations
from rlexp.errors import RunFailed

LONGEST_REPLAY = 200_000  # steps of one episode that are remembered for a resume


class Envs:
    """`step` reads `command` and writes `frame`, `reward`, `terminated` and `truncated`."""

    transient = ("members", "arrays", "history", "lives", "observations", "settings", "seed")
    capturable = False

    def __init__(self, settings: EnvSettings, count: int, seed: int, **make_kwargs: Any) -> None:
        self.settings, self.seed = settings, seed
        self.members: list[gym.Env] = [make_env(settings, **make_kwargs) for _ in range(count)]
        self.observations = Observations(self.members[0].observation_space)
        self.actions = Actions(self.members[0].action_space, settings.n_actions)
        (channels, *sides), dtype = self.observations.shape, self.observations.dtype
        self.spec = Spec(
            obs_shape=(channels * settings.frame_stack, *sides),
            obs_dtype=dtype,
            choices=self.actions.choices,
            action_size=0 if self.actions.choices else self.actions.size,
            bounded=self.actions.bounded,
            num_envs=count,
            frame_stack=settings.frame_stack,
            max_episode_steps=time_limit(settings),
        )
        self.obs = torch.zeros(count, *self.spec.obs_shape, dtype=dtype)
        self.command = torch.zeros(count, self.actions.size, dtype=torch.float64)
        self.frame = torch.zeros(count, channels, *sides, dtype=dtype)
        self.reward = torch.zeros(count, dtype=torch.float64)
        self.terminated, self.truncated, self.lost_life, self.end = (
            torch.zeros(count, dtype=torch.bool) for _ in range(4)
        )
        self.any_end = torch.tensor(False)
        self.length = torch.zeros(count, dtype=torch.int64)
        self.total = torch.zeros(count, dtype=torch.float64)  # of the env's own rewards
        self.episode = torch.zeros(count, dtype=torch.int64)
        # NumPy views of the same memory: ten times quicker for touching single numbers.
        self.arrays = SimpleNamespace(
            **{name: value.numpy() for name, value in vars(self).items() if torch.is_tensor(value)}
        )
        self.history: list[list[list[float]]] = [[] for _ in range(count)]
        self.lives = [0] * count

    def reset(self, index: int) -> None:
        """Start an env's next episode. Each has a seed of its own, so it can be played again."""
        self.arrays.episode[index] += 1
        self.arrays.length[index] = self.arrays.total[index] = self.arrays.end[index] = 0
        self.history[index] = []
        self._restart(index)
        frame = self.arrays.frame[index]
        self.arrays.obs[index].reshape(-1, *frame.shape)[:] = frame

    def _restart(self, index: int) -> None:
        seed = derive_seed(self.seed, index, int(self.arrays.episode[index])) % 2**31
        obs, info = self.members[index].reset(seed=seed)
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

    def finish_step(self, limit: int | None) -> tuple[Tensor, Tensor, Tensor]:
        """The next observation, the reward to learn from, and whether the future counts."""
        self.length.add_(1)
        self.total.add_(self.reward)
        timed_out = self.truncated if limit is None else self.truncated | (self.length >= limit)
        self.end.copy_(self.terminated | timed_out)
        self.any_end.copy_(self.end.any())
        final = self.end if self.settings.timeout_is_terminal else self.terminated
        older = self.obs[:, self.frame.shape[1] :]
        next_obs = torch.cat([older, self.frame], 1) if older.numel() else self.frame
        return next_obs, self._learning_reward(), ~(final | self.lost_life)

    def _learning_reward(self) -> Tensor:
        settings, reward = self.settings, self.reward
        if settings.shaping == "cartpole":  # 1 when centred and upright, less towards the limits
            reward = 1 - self.frame[:, 0].abs() / 2.4 - self.frame[:, 2].abs() / math.radians(12)
        if settings.clip_rewards:
            reward = reward.clamp(-1, 1)
        return ((reward + settings.reward_shift) * settings.reward_scale).float()

    def histories(self) -> dict[str, Tensor]:
        """The commands since each env's last reset."""
        return {
            f"history.{index}": torch.from_numpy(np.array(commands, float))
            for index, commands in enumerate(self.history)
        }

    def replay(self, histories: dict[str, Tensor]) -> bool:
        """With the tensors restored, bring the envs back to match. False if they don't."""
        frames, totals = self.arrays.frame.copy(), np.zeros(len(self.members))
        for index in range(len(self.members)):
            self.history[index] = histories[f"history.{index}"].tolist()
            self._restart(index)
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
