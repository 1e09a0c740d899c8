"""The one env protocol: tensors in, tensors out, and a reset of the envs that a mask chooses.

Nothing resets by itself, so no step is ever false.
"""

import math
from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Space
from torch import Tensor

from rlexp.core.spec import Spec
from rlexp.core.state import Snapshot
from rlexp.envs.actions import Actions
from rlexp.envs.masks import NO_ACTION
from rlexp.envs.observations import Observations
from rlexp.envs.settings import EnvSettings
from rlexp.errors import RunFailed


class Envs(ABC):
    """A batch of envs. Each kind supplies `start` and `step`; the rest is plain tensor code."""

    transient: tuple[str, ...] = ("arrays", "settings", "seed")
    out_of_users_reach = True  # so capture needn't watch it
    capturable = False  # whether `start` and `step` are tensor code too
    is_stock = False  # whether it is a well-known env, which keeps nothing between episodes

    def __init__(
        self,
        settings: EnvSettings,
        count: int,
        seed: int,
        spaces: tuple[Space, Space],
        limit: int | None,
    ) -> None:
        """`spaces` are the env's: of an observation and of an action."""
        self.settings, self.seed = settings, seed
        self.observations = Observations(spaces[0], settings.origin, settings.hide)
        self.actions = Actions(spaces[1], settings.n_actions)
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
            one_hot=self.observations.is_one_hot and settings.frame_stack == 1,
            pictures=tuple(self.observations.pictures),
            masked=bool(settings.masks and self.actions.choices),
        )
        self.obs = torch.zeros(count, *self.spec.obs_shape, dtype=dtype)
        self.command = torch.zeros(count, self.actions.size, dtype=torch.float64)
        parts = self.observations.parts
        self.raw = [torch.zeros(count, *part.shape, dtype=part.dtype) for part in parts]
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
        if self.spec.masked:  # `mask` goes with `obs`, and `next_mask` with `frame`
            self.mask, self.next_mask = (
                torch.ones(count, sum(self.spec.choices), dtype=torch.bool) for _ in range(2)
            )
            self.is_forbidden = torch.tensor(False)  # whether `command` breaks the mask
        # NumPy views of the same memory: ten times quicker for touching single numbers.
        self.arrays = SimpleNamespace(
            **{name: value.numpy() for name, value in vars(self).items() if torch.is_tensor(value)}
        )
        self.arrays.raw = [part.numpy() for part in self.raw]

    @abstractmethod
    def start(self) -> None:
        """Where `end` is set, start a new episode and write its `raw` and `next_mask`."""

    @abstractmethod
    def step(self) -> None:
        """Read `command`, and write `raw`, `next_mask`, `reward`, `terminated` and `truncated`."""

    def end_all(self) -> None:
        self.arrays.end[:] = True

    def reset(self, which: Tensor | None = None) -> None:
        """Of all the envs, unless told which."""
        if which is None:
            self.end_all()
        else:
            self.end.copy_(which)
        self.start()
        self.finish_start()

    def give(self, action: Tensor) -> None:
        """Set the `command` of the next step."""
        self.command.copy_(self.actions.command(action))
        if self.spec.masked:
            self.is_forbidden.copy_(~self.mask.gather(1, self.actions.options(action)).all())

    def finish_start(self) -> None:
        rows = self.end.view(-1, *[1] * (self.obs.ndim - 1))
        self.frame.copy_(torch.where(rows, self.observations.features(self.raw), self.frame))
        stack = torch.cat([self.frame] * self.spec.frame_stack, 1)
        self.obs.copy_(torch.where(rows, stack, self.obs))
        self.episode.add_(self.end)
        self.length.masked_fill_(self.end, 0)
        self.total.masked_fill_(self.end, 0)
        self._check_frame()
        if self.spec.masked:
            self.mask.copy_(torch.where(self.end[:, None], self.next_mask, self.mask))
            self.is_faulty.logical_or_(self._is_stuck(self.mask).any())
        self.end.zero_()

    def _check_frame(self) -> None:
        if self.frame.is_floating_point():
            self.is_faulty.logical_or_(~(self.frame.abs() < math.inf).all())

    def _is_stuck(self, mask: Tensor) -> Tensor:
        return torch.stack([~part.any(1) for part in mask.split(self.spec.choices, 1)]).any(0)

    def _finish_masks(self) -> None:
        """Where no action is allowed as an episode ends, nothing can follow."""
        stuck, is_over = self._is_stuck(self.next_mask), self.terminated | self.truncated
        if self.limit is not None:
            is_over |= self.length >= self.limit
        self.terminated.logical_or_(stuck & is_over)
        self.is_faulty.logical_or_((stuck & ~is_over).any())
        self.next_mask.logical_or_(self.terminated[:, None])  # so that no target is NaN

    def require_allowed(self) -> None:
        if self.arrays.is_forbidden:
            raise RunFailed("the agent chose an action that the env's mask forbids")

    def require_finite(self) -> None:
        if not self.arrays.is_faulty:
            return
        for _, *place in np.argwhere(~np.isfinite(self.arrays.frame)).tolist():
            raise RunFailed(f"the env's observation is NaN or infinite at index {place}")
        raise RunFailed(NO_ACTION)

    def lift_limit(self) -> bool:
        """Let the first env go on past its time limit. False if something else has ended it."""
        return not self.arrays.end[0]

    def finish_step(self, limit: int | None) -> tuple[Tensor, Tensor, Tensor]:
        """The next observation, the reward to learn from, and whether the future counts."""
        self.length.add_(1)
        self.total.add_(self.reward)
        self.frame.copy_(self.observations.features(self.raw))
        if self.spec.masked:
            self._finish_masks()
        timed_out = self.truncated if limit is None else self.truncated | (self.length >= limit)
        self.end.copy_(self.terminated | timed_out)
        self._check_frame()
        self.any_end.copy_(self.end.any() | self.is_faulty)
        final = self.end if self.settings.timeout_is_terminal else self.terminated
        older = self.obs[:, self.frame.shape[1] :]
        next_obs = torch.cat([older, self.frame], 1) if older.numel() else self.frame
        return next_obs, self._learning_reward(), ~(final | self.lost_life)

    def move_on(self, next_obs: Tensor) -> None:
        self.obs.copy_(next_obs)
        if self.spec.masked:
            self.mask.copy_(self.next_mask)

    def _learning_reward(self) -> Tensor:
        settings, reward = self.settings, self.reward
        if settings.shaping == "cartpole":  # 1 when centred and upright, less towards the limits
            reward = 1 - self.frame[:, 0].abs() / 2.4 - self.frame[:, 2].abs() / math.radians(12)
        if settings.clip_rewards:
            reward = reward.clamp(-1, 1)
        return ((reward + settings.reward_shift) * settings.reward_scale).float()

    def unsaved(self) -> list[Any]:
        """The parts whose tensors a checkpoint has no need of."""
        return [self.observations, self.raw]

    def save(self) -> list[Snapshot]:
        """What a checkpoint needs besides the tensors."""
        return []

    def may_touch_tensors(self) -> bool:
        """Whether a user's Python in the env could change a tensor or a network between replays."""
        return True

    def kept(self) -> Snapshot:
        """What the first env keeps between episodes."""
        return Snapshot({}, {})

    def take_after(self, other: Snapshot) -> None:  # noqa: B027
        """Start from what another copy has kept, such as its curriculum's level."""

    def renew(self) -> None:  # noqa: B027
        """Forget whatever earlier episodes have left behind."""

    def restore(self, saved: list[Snapshot]) -> str | None:
        """With the tensors restored, bring the envs back to match. Says why if they don't. If the
        episodes can't go on, it also sets `end`."""
        return None

    def close(self) -> None:  # noqa: B027
        """Give back whatever the envs hold."""
