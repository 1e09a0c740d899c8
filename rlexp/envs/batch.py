"""The one env protocol: tensors in, tensors out, and a reset of the envs that a mask chooses.

Nothing resets by itself, so no step is ever false.
"""

import math
from abc import ABC, abstractmethod
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from rlexp.core.spec import Spec
from rlexp.core.state import Snapshot
from rlexp.envs.actions import Actions
from rlexp.envs.observations import Observations
from rlexp.envs.settings import EnvSettings
from rlexp.errors import RunFailed


class Envs(ABC):
    """A batch of envs. Each kind supplies `start` and `step`; the rest is plain tensor code."""

    transient: tuple[str, ...] = ("arrays", "observations", "settings", "seed")
    out_of_users_reach = True  # so capture needn't watch it
    capturable = False  # whether `step` is tensor code too

    def __init__(
        self,
        settings: EnvSettings,
        count: int,
        seed: int,
        spaces: tuple[Observations, Actions],
        limit: int | None,
    ) -> None:
        self.settings, self.seed, (self.observations, self.actions) = settings, seed, spaces
        (channels, *sides), dtype = self.observations.shape, self.observations.dtype
        self.spec = Spec(
            obs_shape=(channels * settings.frame_stack, *sides),
            obs_dtype=dtype,
            choices=self.actions.choices,
            action_size=0 if self.actions.choices else self.actions.size,
            bounded=self.actions.bounded,
            num_envs=count,
            frame_stack=settings.frame_stack,
            max_episode_steps=limit,
            flags=tuple(self.observations.flags) * settings.frame_stack,
        )
        self.obs = torch.zeros(count, *self.spec.obs_shape, dtype=dtype)
        self.command = torch.zeros(count, self.actions.size, dtype=torch.float64)
        self.frame = torch.zeros(count, channels, *sides, dtype=dtype)
        self.reward = torch.zeros(count, dtype=torch.float64)
        self.terminated, self.truncated, self.lost_life, self.end = (
            torch.zeros(count, dtype=torch.bool) for _ in range(4)
        )
        self.any_end = torch.tensor(False)  # or a fault: Python has to look, either way
        self.is_faulty = torch.tensor(False)
        self.limit = limit  # in the agent's steps, if rlexp has to count them
        self.length = torch.zeros(count, dtype=torch.int64)
        self.total = torch.zeros(count, dtype=torch.float64)  # of the env's own rewards
        self.episode = torch.zeros(count, dtype=torch.int64)  # how many each has started
        # NumPy views of the same memory: ten times quicker for touching single numbers.
        self.arrays = SimpleNamespace(
            **{name: value.numpy() for name, value in vars(self).items() if torch.is_tensor(value)}
        )

    @abstractmethod
    def start(self) -> None:
        """Where `end` is set, start a new episode and write its first `frame`."""

    @abstractmethod
    def step(self) -> None:
        """Read `command`, and write `frame`, `reward`, `terminated` and `truncated`."""

    def reset(self, which: Tensor | bool = True) -> None:
        self.end[:] = which
        self.start()
        self.finish_start()

    def finish_start(self) -> None:
        rows = self.end.view(-1, *[1] * (self.obs.ndim - 1))
        stack = torch.cat([self.frame] * self.spec.frame_stack, 1)
        self.obs.copy_(torch.where(rows, stack, self.obs))
        self.episode.add_(self.end)
        self.length.masked_fill_(self.end, 0)
        self.total.masked_fill_(self.end, 0)
        self.end.zero_()
        self._check_frame()

    def _check_frame(self) -> None:
        if self.frame.is_floating_point():
            self.is_faulty.copy_(~(self.frame.abs() < math.inf).all())

    def require_finite(self) -> None:
        if self.arrays.is_faulty:
            place = np.argwhere(~np.isfinite(self.arrays.frame))[0][1:].tolist()
            raise RunFailed(f"the env's observation is NaN or infinite at index {place}")

    def lift_limit(self) -> bool:
        """Let the first env go on past its time limit. False if something else has ended it."""
        return not self.arrays.end[0]

    def finish_step(self, limit: int | None) -> tuple[Tensor, Tensor, Tensor]:
        """The next observation, the reward to learn from, and whether the future counts."""
        self.length.add_(1)
        self.total.add_(self.reward)
        timed_out = self.truncated if limit is None else self.truncated | (self.length >= limit)
        self.end.copy_(self.terminated | timed_out)
        self._check_frame()
        self.any_end.copy_(self.end.any() | self.is_faulty)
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

    def save(self) -> list[Snapshot]:
        """What a checkpoint needs besides the tensors."""
        return []

    def take_after(self, other: Snapshot) -> None:  # noqa: B027
        """Start from what another copy has kept, such as its curriculum's level."""

    def restore(self, saved: list[Snapshot]) -> str | None:
        """With the tensors restored, bring the envs back to match. Says why if they don't. If the
        episodes can't go on, it also sets `end`."""
        return None

    def close(self) -> None:  # noqa: B027
        """Give back whatever the envs hold."""
