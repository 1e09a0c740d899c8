"""Target networks: slow copies, which keep a learning target from chasing itself."""

import copy
from typing import Any

import torch
from torch import nn


class Target:
    """A copy of `source` that starts equal and moves only on `follow`. Call it like the network."""

    def __init__(self, source: nn.Module) -> None:
        self.source = source
        self.network: Any = copy.deepcopy(source).eval().requires_grad_(False)

    def __call__(self, *inputs: Any) -> Any:
        return self.network(*inputs)

    @torch.no_grad()
    def follow(self, tau: float = 1.0) -> None:
        """θ⁻ ← τ θ + (1 - τ) θ⁻."""
        for own, source in zip(self.network.parameters(), self.source.parameters(), strict=True):
            own.lerp_(source, tau)
        for kept, current in zip(self.network.buffers(), self.source.buffers(), strict=True):
            kept.copy_(current)
