"""Torch's random ops as plain tensor arithmetic on a `Random`, so that a replay draws what eager
torch would. Each takes the stream, and then the arguments of the ATen op that it is listed under.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlexp.core.randomness import Random

_SMALL_MEAN, _COUNT_TERMS = 16, 48  # at that mean, a count of 48 has a chance of 1e-10
_GAMMA_TRIES = 6  # each succeeds at least 95 times in 100


def _require(holds: Any, message: str) -> None:
    if isinstance(holds, Tensor):
        torch._assert_async(holds.all(), message)  # which a replay checks too
    elif not holds:
        raise RuntimeError(message)


def _uniform(random: Random, like: Tensor) -> Tensor:
    """Strictly between 0 and 1, and as fine as the dtype."""
    if like.dtype == torch.float64:
        return (random.bits(like.shape, 52).double() + 0.5) * 2.0**-52
    return (random.bits(like.shape, 23).int().float() + 0.5) * 2.0**-23


def _standard_normal(random: Random, like: Tensor) -> Tensor:
    radius, angle = _uniform(random, like), _uniform(random, like)  # Box-Muller
    return (-2 * radius.log()).sqrt() * (2 * math.pi * angle).cos()


def uniform(random: Random, x: Tensor, low: float = 0, high: float = 1) -> Tensor:
    _require(low <= high, "uniform_ needs from <= to")
    share = _uniform(random, x)
    if x.itemsize < 4:  # or it could round up to 1
        share = share - share % (torch.finfo(x.dtype).eps / 2)
    return x.copy_(low + (high - low) * share)


def normal(random: Random, mean: Any, std: Any) -> Tensor:
    _require(std >= 0, "normal needs std >= 0")
    return (mean + std * _standard_normal(random, mean + std)).detach()


def fill_normal(random: Random, x: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    _require(std >= 0, "normal needs std >= 0")
    return x.copy_(mean + std * _standard_normal(random, x))


def integers(random: Random, x: Tensor, low: int = 0, high: int | None = None) -> Tensor:
    if high is None and x.is_floating_point():
        high = int(2 / torch.finfo(x.dtype).eps) + 1  # all that it holds exactly
    elif high is None:
        high = 2 if x.dtype == torch.bool else min(torch.iinfo(x.dtype).max + 1, 2**63 - 1)
    _require(0 < (span := high - low) < 2**63, "randint needs low < high")
    if (spare := 63 - span.bit_length()) >= 40:  # scaling is quicker than dividing
        return x.copy_(low + (random.bits(x.shape, spare) * span >> spare))
    return x.copy_(low + random.bits(x.shape, 63) % span)


def bernoulli(random: Random, x: Tensor, p: Any = 0.5) -> Tensor:
    _require((p >= 0) & (p <= 1), "bernoulli needs probabilities from 0 to 1")
    return x.copy_(_uniform(random, x) < p)


def exponential(random: Random, x: Tensor, rate: float = 1) -> Tensor:
    _require(rate > 0, "exponential_ needs a rate above 0")
    return x.copy_(_uniform(random, x).log() / -rate)


def geometric(random: Random, x: Tensor, p: float) -> Tensor:
    _require(0 < p < 1, "geometric_ needs a probability between 0 and 1")
    return x.copy_((_uniform(random, x).log() / math.log1p(-p)).ceil())


def cauchy(random: Random, x: Tensor, median: float = 0, scale: float = 1) -> Tensor:
    return x.copy_(median + scale * (math.pi * (_uniform(random, x).double() - 0.5)).tan())


def permutation(random: Random, n: int, out: Tensor) -> Tensor:
    return out.resize_(n).copy_(random.bits((n,), 63).argsort())


def multinomial(random: Random, weights: Tensor, count: int, replacement: bool = False) -> Tensor:
    valid = ((weights >= 0) & (weights < math.inf)).all(-1) & (weights > 0).any(-1)
    _require(valid, "multinomial needs finite weights that aren't negative, and not all 0")
    if replacement or count == 1:
        totals = weights.cumsum(-1)
        shares = _uniform(random, totals.new_empty(*weights.shape[:-1], count))
        return torch.searchsorted(totals / totals[..., -1:], shares)
    return (weights / -_uniform(random, weights).log()).topk(count).indices  # the first to arrive


def _count(random: Random, mean: Tensor, p: Any, chance_of_none: Tensor) -> Tensor:
    """A binomial draw for a `p` up to 1/2, which for 0 is Poisson's. It inverts the distribution
    function: term by term for a small mean, and else by its Cornish-Fisher expansion."""
    k = torch.arange(1, _COUNT_TERMS, dtype=torch.float64).view(-1, *[1] * mean.dim())
    beyond_none = _uniform(random, mean) / chance_of_none - 1
    sums = ((mean - (k - 1) * p).clamp(min=0) * (k * (1 - p)).reciprocal()).cumprod(0).cumsum(0)
    small = (beyond_none > 0) + (beyond_none > sums).sum(0, dtype=torch.float64)
    z, pq = _standard_normal(random, mean.float()).double(), p * (1 - p)
    square, variance = z * z, mean.clamp(min=_SMALL_MEAN) * (1 - p)
    large = mean + variance.sqrt() * z + (2 + 2 * p + (1 - 2 * p) * square) / 6
    large += z * (14 * pq - 2 - (1 + 2 * pq) * square) / (72 * variance.sqrt())
    large += (1 - 2 * p) * (2 + pq) * (square * (7 + 3 * square) - 16) / (1620 * variance)
    return torch.where(mean < _SMALL_MEAN, small, large.floor().clamp(min=0))


def poisson(random: Random, rate: Tensor) -> Tensor:
    _require(rate >= 0, "poisson needs a rate that isn't negative")
    mean = rate.detach().double()
    return _count(random, mean, 0, (-mean).exp()).to(rate.dtype)


def binomial(random: Random, trials: Tensor, chance: Tensor) -> Tensor:
    n, p = trials.detach().double(), torch.minimum(chance, 1 - chance).detach().double()
    n, p = torch.broadcast_tensors(n, p.clamp(min=0))
    rarer = torch.minimum(_count(random, n * p, p, (n * (-p).log1p()).exp()), n)
    return torch.where(chance > 0.5, n - rarer, rarer).to(trials.dtype)


def _log_gamma_draw(random: Random, shape: Tensor) -> Tensor:
    """Marsaglia and Tsang's method (2000) for shape + 1, scaled down to `shape`."""
    d = shape.double() + 2 / 3
    tries = d.expand(_GAMMA_TRIES, *d.shape)
    z = _standard_normal(random, tries)
    v = (1 + z / (9 * d).sqrt()).clamp(min=1e-30) ** 3
    accepted = _uniform(random, tries).log() < z * z / 2 + d * (1 - v + v.log())
    first = v.gather(0, accepted.int().argmax(0, keepdim=True))[0]
    return (d * first).log() + _uniform(random, d).log() / shape


def gamma(random: Random, shape: Tensor) -> Tensor:
    drawn = _log_gamma_draw(random, fixed := shape.detach()).exp().to(shape.dtype)
    drawn = drawn.clamp(min=torch.finfo(shape.dtype).tiny)
    if shape.requires_grad and torch.is_grad_enabled():
        return drawn + (shape - fixed) * torch._standard_gamma_grad(fixed, drawn)
    return drawn


def dirichlet(random: Random, shape: Tensor) -> Tensor:
    limits = torch.finfo(shape.dtype)
    shares = _log_gamma_draw(random, shape.detach()).softmax(-1).to(shape.dtype)
    return shares.clamp(limits.tiny, 1 - limits.eps / 2)


def _by_torch(name: str, random: Random, *args: Any) -> Tensor:
    """Torch's own sampler, seeded from the stream. Reading the seed makes the function eager."""
    generator = torch.Generator().manual_seed(int(random.bits((), 63)))
    return getattr(torch.ops.aten, name)(*args, generator=generator)


SAMPLERS: dict[str, Callable[..., Tensor]] = {
    "uniform_": uniform,
    "normal_": fill_normal,
    "normal.Tensor_float": lambda random, mean, std=1: normal(random, mean, std),
    "normal.float_Tensor": normal,
    "normal.Tensor_Tensor": normal,
    "log_normal_": lambda random, x, mean=1, std=2: fill_normal(random, x, mean, std).exp_(),
    "random_": integers,
    "random_.from": integers,
    "random_.to": lambda random, x, high: integers(random, x, 0, high),
    "bernoulli_.float": bernoulli,
    "bernoulli_.Tensor": bernoulli,
    "exponential_": exponential,
    "geometric_": geometric,
    "cauchy_": cauchy,
    "randperm.generator_out": permutation,
    "multinomial": multinomial,
    "poisson": poisson,
    "_standard_gamma": gamma,
    "_sample_dirichlet": dirichlet,
    "binomial": binomial,
    "rrelu_with_noise": partial(_by_torch, "rrelu_with_noise"),
}
