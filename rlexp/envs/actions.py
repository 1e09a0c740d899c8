"""Turns an agent's action into the env's own."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlexp.errors import UserError

_HUGE = 1e30  # float32's maximum is a common stand-in for infinity


class Actions:
    """An agent's action becomes a command, in tensor ops, and then the env's own action."""

    transient = ("space", "table", "radix", "low", "high", "offsets")

    def __init__(self, space: spaces.Space, grid: int | None) -> None:
        self.space: Any = space
        self.choices: tuple[int, ...] = ()
        self.size = math.prod(space.shape or ())
        self.bounded = True
        self.integer: type = int
        self.scalar = isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Box):
            self._set_up_box(space, grid)
        elif grid is not None:
            raise UserError(f"env.n_actions has no effect: {space} is discrete already. Drop it.")
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            starts = np.ravel(space.start)
            self._set_up_table([s + np.arange(n) for s, n in zip(starts, counts, strict=True)])
        elif isinstance(space, spaces.MultiBinary):
            self._set_up_table([np.arange(2)] * self.size)
        else:
            raise UserError(f"Actions in {space} aren't supported. Flatten them with a wrapper.")

    def _set_up_box(self, space: spaces.Box, grid: int | None) -> None:
        low, high = np.ravel(space.low).astype(float), np.ravel(space.high).astype(float)
        self.bounded = bool(np.abs([low, high]).max() < _HUGE)
        self.low, self.high = torch.from_numpy(low), torch.from_numpy(high)
        if grid is not None and not self.bounded:
            raise UserError(
                "An action grid needs bounded actions, and this env's are not. Use algo=ppo "
                "without env.n_actions, or give the env's action space finite bounds."
            )
        if grid is not None:
            self._set_up_table(list(np.linspace(low, high, grid, axis=1)))

    def _set_up_table(self, options: list[Any]) -> None:
        self.choices = tuple(len(values) for values in options)
        if (count := math.prod(self.choices)) >= 2**63:
            raise UserError(f"{self.size} action dimensions make {count:,} actions: too many.")
        self.table = torch.from_numpy(np.concatenate(options).astype(float))
        self.offsets = torch.from_numpy(np.cumsum([0, *self.choices[:-1]]))
        later = [math.prod(self.choices[i + 1 :]) for i in range(self.size)]
        self.radix = torch.from_numpy(np.array([later, self.choices]))

    def options(self, action: Tensor) -> Tensor:
        """For each dimension of a discrete action, the place of its choice in a mask."""
        return self.offsets + action[:, None] // self.radix[0] % self.radix[1]

    def command(self, action: Tensor) -> Tensor:
        """(envs,) or (envs, size) to (envs, size), in the env's units."""
        if self.choices:
            return self.table[self.options(action)]
        if self.bounded:
            action = self.low + (action.double() + 1) / 2 * (self.high - self.low)
        return action.double().clamp(self.low, self.high)

    def sample(self, random: np.random.Generator, mask: np.ndarray | None = None) -> Any:
        """An env action at random, as an untrained agent would give it."""
        if not self.choices:
            action = torch.from_numpy(random.uniform(-1, 1, (1, self.size)))
            return self.to_env(self.command(action)[0].tolist())
        scores = random.random(len(self.table)) + (0 if mask is None else mask)
        best = torch.tensor([part.argmax() for part in np.split(scores, self.offsets.tolist()[1:])])
        return self.to_env(self.table[self.offsets + best].tolist())

    def to_env(self, command: list[float]) -> Any:
        if self.scalar:
            return self.integer(command[0])
        values = command if self.space.dtype.kind == "f" else np.rint(command)
        return np.array(values, self.space.dtype).reshape(self.space.shape)
