"""Random numbers that are the same under every executor, with one integer as their state."""

import math
import random
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

# SplitMix64's constants (Steele, Lea and Flood, 2014), as signed integers.
GAMMA = 0x9E3779B97F4A7C15 - 2**64
_MIXERS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


def derive_seed(*path: int | str) -> int:
    """An independent 63-bit seed for each path, such as (seed, "evaluation", step)."""
    words = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in path]
    return int(np.random.SeedSequence([len(words), *words]).generate_state(1, np.uint64)[0] >> 1)


@contextmanager
def globals_restored() -> Iterator[None]:
    """The global generators, and torch's threads, are afterwards as they were before."""
    threads, python, numpy = torch.get_num_threads(), random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def seed_globals(seed: int) -> None:
    """For users' envs and networks that draw from Python's and NumPy's own generators."""
    random.seed(derive_seed(seed, "python"))
    np.random.seed(derive_seed(seed, "numpy") % 2**32)  # noqa: NPY002


def _top_bits(x: Tensor, count: int) -> Tensor:
    return (x >> (64 - count)) & (2**count - 1)


class Random:
    """Hashes a counter, so that drawing is plain tensor arithmetic."""

    def __init__(self, seed: int, device: torch.device | None = None) -> None:
        self.counter = torch.tensor(seed, device=device)

    def bits(self, shape: tuple[int, ...], count: int) -> Tensor:
        """Integers from 0 to 2^count - 1."""
        size = math.prod(shape)
        x = (self.counter + torch.arange(size, device=self.counter.device)) * GAMMA
        self.counter.add_(size)
        for shift, multiplier in _MIXERS:
            x = (x ^ _top_bits(x, 64 - shift)) * multiplier
        return _top_bits(x, count).view(shape)

    def uniform(self, *shape: int) -> Tensor:
        """Strictly between 0 and 1."""
        return (self.bits(shape, 23).int() + 0.5) * 2.0**-23

    def integers(self, high: int | Tensor, *shape: int) -> Tensor:
        """From 0 to high - 1, for a `high` below 2³¹."""
        return (self.bits(shape, 32) * high) >> 32

    def normal(self, *shape: int) -> Tensor:
        radius, angle = self.uniform(2, *shape)  # Box-Muller
        return (-2 * radius.log()).sqrt() * (2 * math.pi * angle).cos()

    def gumbel(self, *shape: int) -> Tensor:
        return -(-self.uniform(*shape).log()).log()


class CorrelatedNoise:
    """Standard normal noise that keeps a share of its last value: Ornstein-Uhlenbeck."""

    def __init__(self, random: Random, shape: tuple[int, ...], correlation: float) -> None:
        self.random, self.correlation = random, correlation
        self.value = random.normal(*shape)

    def draw(self) -> Tensor:
        fresh = math.sqrt(1 - self.correlation**2) * self.random.normal(*self.value.shape)
        return self.value.mul_(self.correlation).add_(fresh)


class HeldNoise:
    """The same for discrete choices: each row of `draw()` stays as it was with some probability."""

    def __init__(self, random: Random, draw: Callable[[], Tensor], correlation: float) -> None:
        self.random, self.fresh, self.correlation = random, draw, correlation
        self.value = draw()

    def draw(self) -> Tensor:
        stays = self.random.uniform(len(self.value), 1) < self.correlation
        return self.value.copy_(torch.where(stays, self.value, self.fresh()))
