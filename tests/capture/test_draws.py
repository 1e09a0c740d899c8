"""Torch's random ops: sound, the same natively as in eager torch, and each on its own stream."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from torch import distributions as D
from torch.utils.checkpoint import checkpoint

from rlexp.capture import Executor, captured, drawing_from
from rlexp.core.randomness import Random

N = 100_000
UNLIKELY = 1e-4


def full(value, dtype=torch.float32):
    return torch.full((N,), value, dtype=dtype)


CONTINUOUS = {
    "rand": (lambda: torch.rand(N), stats.uniform()),
    "rand64": (lambda: torch.rand_like(full(0, torch.float64)), stats.uniform()),
    "uniform": (lambda: torch.empty(N).uniform_(-2, 3), stats.uniform(-2, 5)),
    "randn": (lambda: torch.randn(N), stats.norm()),
    "randn64": (lambda: torch.randn(N, dtype=torch.float64), stats.norm()),
    "normal": (lambda: torch.normal(full(1), full(3)), stats.norm(1, 3)),
    "normal_mean": (lambda: torch.normal(full(1), 3), stats.norm(1, 3)),
    "normal_std": (lambda: torch.normal(1, full(3)), stats.norm(1, 3)),
    "log_normal": (lambda: torch.empty(N).log_normal_(0, 0.5), stats.lognorm(0.5)),
    "exponential": (lambda: D.Exponential(full(4)).sample(), stats.expon(0, 0.25)),
    "rate": (lambda: torch.empty(N).exponential_(4), stats.expon(0, 0.25)),
    "cauchy": (lambda: torch.empty(N).cauchy_(1, 2), stats.cauchy(1, 2)),
    "small_gamma": (lambda: D.Gamma(full(0.3), 1).sample(), stats.gamma(0.3)),
    "gamma": (lambda: D.Gamma(full(7), 2).sample(), stats.gamma(7, 0, 0.5)),
    "beta": (lambda: D.Beta(full(2), full(0.7)).sample(), stats.beta(2, 0.7)),
    "wide_randint": (lambda: torch.randint(2**40, (N,)), stats.uniform(0, 2**40)),
}
WEIGHTS = [0.0, 1, 4, 0, 3, 2, 0]
CHOICES = stats.rv_discrete(values=(range(7), np.divide(WEIGHTS, 10)))
DISCRETE = {
    "randint": (lambda: torch.randint(-3, 8, (N,)), stats.randint(-3, 8)),
    "randint_like": (lambda: torch.randint_like(full(0), 5), stats.randint(0, 5)),
    "bernoulli": (lambda: torch.bernoulli(full(0.3)), stats.bernoulli(0.3)),
    "dropout": (lambda: F.dropout(full(0.8), 0.2).round(), stats.bernoulli(0.8)),
    "geometric": (lambda: torch.empty(N).geometric_(0.3), stats.geom(0.3)),
    "multinomial": (lambda: torch.tensor(WEIGHTS).multinomial(N, True), CHOICES),
    "categorical": (lambda: D.Categorical(torch.tensor(WEIGHTS).expand(N, 7)).sample(), CHOICES),
    "first_of_two": (lambda: torch.tensor(WEIGHTS).expand(N, 7).multinomial(2)[:, 0], CHOICES),
    "gumbel": (
        lambda: F.gumbel_softmax(torch.tensor(WEIGHTS).log().expand(N, 7)).argmax(1),
        CHOICES,
    ),
    **{
        f"poisson_{rate}": (lambda rate=rate: torch.poisson(full(rate)), stats.poisson(rate))
        for rate in (0.2, 15.9, 16, 900)
    },
    **{
        f"binomial_{n}": (lambda n=n, p=p: D.Binomial(n, full(p)).sample(), stats.binom(n, p))
        for n, p in ((3, 0.9), (31, 0.5), (32, 0.5), (700, 0.03), (5_000, 0.7))
    },
}


def drawn(draw, seed=0):
    with drawing_from(Random(seed)):
        return draw().double().numpy()


def assert_independent(first, second):
    assert abs(np.corrcoef(stats.rankdata(first), stats.rankdata(second))[0, 1]) < 4 / N**0.5


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_draws_have_their_distribution(name):
    draw, truth = CONTINUOUS[name]
    values = drawn(draw)
    assert stats.kstest(values, truth.cdf).pvalue > UNLIKELY
    assert_independent(values[1:], values[:-1])


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_draws_have_their_distribution(name):
    draw, truth = DISCRETE[name]
    values = drawn(draw)
    assert (truth.pmf(values) > 0).all()
    edges = [-math.inf, *np.unique(truth.ppf(np.linspace(0.001, 0.999, 40)))[:-1] + 0.5, math.inf]
    expected = N * np.diff(truth.cdf(edges))
    assert stats.chisquare(np.histogram(values, edges)[0], expected).pvalue > UNLIKELY
    assert_independent(values[1:], values[:-1])


def test_only_reparameterised_draws_have_gradients():
    shape = full(3.0).requires_grad_()
    with drawing_from(Random(0)):
        total = D.Gamma(shape, 1).rsample() + torch.normal(shape, shape) + torch.poisson(shape)
    assert torch.autograd.grad(total.sum(), shape)[0].mean() == pytest.approx(1, abs=0.01)


def test_every_permutation_is_as_likely():
    orders = drawn(lambda: torch.stack([torch.randperm(4) for _ in range(1_200)]))
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(distinct) == 24 and stats.chisquare(counts).pvalue > UNLIKELY


class Owner:
    def __init__(self, body, native):
        self.executor, self.body, self.stream = Executor(native), body, Random(5)
        self.x, self.total = torch.linspace(0.1, 0.9, 6), torch.zeros(6)

    @captured
    def draw(self):
        return self.body(self)


def results(body, native, seed=0):
    """Of calls with other draws between them, and where torch's generator then stands."""
    torch.manual_seed(seed)
    owner, found = Owner(body, native), []
    for _ in range(3):
        found += [owner.draw(), owner.draw.repeat(2), torch.rand(2)]
    return owner, found


def checkpointed_dropout(self):
    x = self.x.clone().requires_grad_()
    y = checkpoint(lambda x: F.dropout(x, 0.5) ** 2, x, use_reentrant=False)
    return y.detach(), torch.autograd.grad((y * torch.rand(6)).sum(), x)[0]


BODIES = {
    "factories": lambda self: (
        torch.rand(2, 3),
        torch.randn(5, dtype=torch.float64),
        torch.randint(2, 9, (7,)),
        torch.randn_like(self.x),
        torch.normal(1.0, 2.0, (3,)),
        torch.randperm(9),
    ),
    "in_place": lambda self: (
        self.total.uniform_(-1, 1) + self.total.normal_(),
        self.x.double().exponential_(),
        torch.empty(4, dtype=torch.bool).bernoulli_(0.3),
        torch.empty(4, dtype=torch.int32).random_(),
    ),
    "dropout": lambda self: (F.dropout(self.x), F.dropout1d(self.x.view(3, 2))),
    "choices": lambda self: (
        self.x.multinomial(3),
        self.x.multinomial(9, True),
        self.x.bernoulli(),
    ),
    "distributions": lambda self: (
        D.Normal(self.x, 2.0).sample((2,)),
        D.Normal(self.x, self.x).rsample(),
        D.Uniform(-self.x, self.x).sample(),
        D.Categorical(logits=self.x).sample(),
        D.OneHotCategorical(self.x).sample(),
        D.Poisson(30 * self.x).sample(),
        D.Binomial(50, self.x).sample(),
        D.Geometric(self.x).sample(),
        D.Beta(self.x, 2 * self.x).sample(),
    ),
    "checkpointed": checkpointed_dropout,
}


@pytest.mark.parametrize("name", BODIES)
def test_replays_draw_what_eager_torch_draws(name):
    owner, found = results(BODIES[name], native=True)
    assert owner.executor.reasons() == {}
    assert [history.setbacks for history in owner.executor.histories.values()] == [0]
    torch.testing.assert_close(found, results(BODIES[name], native=False)[1])
    assert not all(map(torch.equal, found[3], found[6]))


def test_a_checkpointed_block_is_given_the_same_mask_twice():
    for value, slope in results(checkpointed_dropout, native=True)[1][::3]:
        assert torch.equal(value > 0, slope > 0)


def test_neighbouring_seeds_give_unrelated_draws():
    first, second = (results(lambda _: torch.rand(N), False, seed)[1][0] for seed in (0, 1))
    assert_independent(first, second)
    assert_independent(first[1:], second[:-1])


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("draw", [torch.rand_like, lambda x: F.rrelu(-x, training=True)])
def test_a_stream_is_its_counter_and_disturbs_no_other(native, draw):
    def body(self):
        with drawing_from(self.stream):
            return draw(self.x)

    owner, state = Owner(body, native), torch.get_rng_state()
    first = [owner.draw() for _ in range(3)]
    assert torch.equal(state, torch.get_rng_state()) and not torch.equal(first[1], first[2])
    torch.manual_seed(123)
    owner.stream.counter.fill_(5)
    torch.testing.assert_close([owner.draw() for _ in range(3)], first)


def test_restoring_torchs_generator_restores_the_default_stream():
    owner = Owner(lambda _: torch.rand(4), native=True)
    owner.draw()
    with torch.random.fork_rng():
        inside = owner.draw()
    assert torch.equal(owner.draw(), inside)


@pytest.mark.parametrize(
    "body", [lambda self: self.x.multinomial(1), lambda self: D.Normal(self.x, 1.0).sample()]
)
def test_a_replay_refuses_what_torch_refuses(body):
    owner = Owner(body, native=True)
    owner.draw()
    owner.x[2] = math.nan
    with pytest.raises(IndexError, match="distribution was given NaN"):
        owner.draw()
