"""Numbers that an algorithm logs, averaged until they are read."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rlexp.errors import UserError


class Diagnostics:
    only_learns = True

    def __init__(self, names: Sequence[str], step: Tensor, limit: float = math.inf) -> None:
        self.step, self.limit = step, limit
        self.sums = {name: torch.zeros((), dtype=torch.float64) for name in names}
        self.counts = {name: torch.tensor(0) for name in names}
        self.diverged_at = torch.tensor(0)  # the first step with a NaN or past `limit`, or 0

    def __call__(self, **values: Tensor | float) -> None:
        for name, value in values.items():
            if name not in self.sums:
                raise UserError(f"To log {name}, add it to the algorithm's `logged` names.")
            self.sums[name].add_(value.detach().view(()) if isinstance(value, Tensor) else value)
            self.counts[name].add_(1)
        first, *others = (self.sums[name] for name in values)
        healthy = sum(others, first).abs() < self.limit
        self.diverged_at.add_(self.step * (~healthy & (self.diverged_at == 0)))

    def take_means(self) -> dict[str, float]:
        """The mean of each number that was logged since the last call."""
        means = {n: float(self.sums[n]) / int(c) for n, c in self.counts.items() if int(c)}
        for tensor in (*self.sums.values(), *self.counts.values()):
            tensor.zero_()
        return means
