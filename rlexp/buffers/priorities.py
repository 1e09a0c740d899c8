"""Proportional prioritised replay (Schaul et al., 2016)."""

import torch
from torch import Tensor

from rlexp.core.randomness import Random

_FAN = 16  # children of a node: a wide tree is few levels of batched tensor ops
_FLOOR = 1e-6  # keeps every transition reachable


class Priorities:
    """A sum tree over the slots of a replay buffer. P(i) is proportional to error_i ** exponent."""

    only_learns = True

    def __init__(self, size: int, exponent: float) -> None:
        self.exponent = exponent
        self.highest = torch.ones((), dtype=torch.float64)
        self.levels: list[Tensor] = []  # leaves first; a row holds one node's children
        while size > 1 or not self.levels:
            size = -(-size // _FAN)
            self.levels.append(torch.zeros(size, _FAN, dtype=torch.float64))

    def _set(self, nodes: Tensor, values: Tensor) -> None:
        for level in self.levels:
            level.view(-1)[nodes] = values
            nodes = nodes // _FAN
            values = level[nodes].sum(1)  # summed afresh, so rounding errors don't pile up

    def add(self, slots: Tensor) -> None:
        self._set(slots, self.highest.expand(len(slots)))

    def update(self, slots: Tensor, errors: Tensor) -> None:
        priorities = ((errors.detach() + _FLOOR) ** self.exponent).double()
        self.highest.copy_(torch.maximum(self.highest, priorities.amax()))
        self._set(slots, priorities)

    def find(self, share: Tensor) -> Tensor:
        """The slots at these shares of the total priority. Never an empty one."""
        mass = share * self.levels[-1].sum()
        nodes = torch.zeros_like(share, dtype=torch.int64)
        for level in reversed(self.levels):
            running = level[nodes].cumsum(1)
            passed = (running <= mass[:, None]) & (running < running[:, -1:])
            nodes = nodes * _FAN + passed.sum(1)
            mass = mass - (running * passed).amax(1)
        return nodes

    def draw(self, random: Random, count: int) -> Tensor:
        strata = torch.arange(count, device=self.highest.device)
        return self.find((strata + random.uniform(count).double()) / count)

    def weights(self, slots: Tensor, beta: float | Tensor) -> Tensor:
        """Importance weights (N P(i)) ** -β, over the largest in the batch."""
        priorities = self.levels[0].view(-1)[slots]
        return (priorities.amin() / priorities).float() ** beta
