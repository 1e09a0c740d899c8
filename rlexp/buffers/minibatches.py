"""Deals a rollout out into minibatches, epoch after epoch."""

from itertools import groupby

import numpy as np
import torch

from rlexp.core.situation import Sequences
from rlexp.core.transition import Transition


class Minibatches:
    only_learns = True

    def __init__(self, rollout_size: int, epochs: int, batch_size: int | None) -> None:
        self.epochs, self.batch_size = epochs, batch_size
        self.order = torch.zeros(2 * epochs * rollout_size, dtype=torch.int64)  # -1 is padding
        self.cursor = torch.tensor(0)

    def deal(
        self, count: int, size: int, pad: bool, seed: list[int]
    ) -> list[tuple[int, int, bool]]:
        """Shuffle `count` rows, of a rollout padded to `size`, into minibatches that differ by one
        row at most. Returns each run of like ones: how many, how wide, and whether padded."""
        width = min(size, self.batch_size or size)
        minibatches = -(-count // width)
        order = np.full((self.epochs, width * minibatches), -1)
        order[:, :count] = np.arange(count)
        if minibatches > 1:
            shuffler = np.random.default_rng(seed)
            shuffler.permuted(order[:, :count], axis=1, out=order[:, :count])
        dealt = order.reshape(self.epochs, width, minibatches).transpose(0, 2, 1).reshape(-1, width)
        rows = dealt.ravel() if pad else dealt[dealt >= 0]
        self.order[: len(rows)] = torch.from_numpy(rows)
        self.cursor.zero_()
        if pad:
            return [(len(dealt), width, count < width * minibatches)]
        widths = (dealt >= 0).sum(1).tolist()
        return [(len([*like]), width, False) for width, like in groupby(widths)]

    def take(self, steps: Transition, width: int, padded: bool) -> Transition:
        rows = self._next(width)
        return steps.rows(rows.clamp(min=0), rows >= 0) if padded else steps.rows(rows)

    def _next(self, width: int) -> torch.Tensor:
        dealt = self.order[self.cursor + torch.arange(width, device=self.cursor.device)]
        self.cursor.add_(width)
        return dealt


class SequenceMinibatches(Minibatches):
    """For a memory: deals whole sequences, where the other deals single steps."""

    def __init__(
        self, rollout_size: int, epochs: int, batch_size: int | None, sequences: Sequences
    ) -> None:
        self.length, self.envs = sequences
        count = batch_size and max(batch_size // self.length, 1)
        super().__init__(rollout_size // self.length, epochs, count)

    def deal(
        self, count: int, size: int, pad: bool, seed: list[int]
    ) -> list[tuple[int, int, bool]]:
        return super().deal(count // self.length, size // self.length, pad, seed)

    def take(self, steps: Transition, width: int, padded: bool) -> Transition:
        dealt = self._next(width)
        block, env = dealt.clamp(min=0) // self.envs, dealt.clamp(min=0) % self.envs
        time = block * self.length + torch.arange(self.length, device=dealt.device)[:, None]
        real = (dealt >= 0).expand_as(time).flatten() if padded else None
        return steps.rows((time * self.envs + env).flatten(), real, Sequences(self.length, width))
