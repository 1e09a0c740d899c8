"""Action distributions and random numbers against torch.distributions and SciPy."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions as reference
from torch.testing import assert_close

from rlexp.core.randomness import CorrelatedNoise, HeldNoise, Random, derive_seed
from rlexp.networks.distributions import Categorical, Gaussian

DRAWS = 100_000


def test_gaussian():
    ours = Gaussian(torch.tensor([[0.5, -1, 0.3, 2]]))
    other = Gaussian(torch.tensor([[0, 1, 1, 0.5]]))
    theirs, their_other = (reference.Normal(p.mean, p.std) for p in (ours, other))
    action = torch.tensor([[1.7, 0.2]])
    assert_close(ours.log_prob(action), theirs.log_prob(action).sum(1))
    assert_close(ours.entropy(), theirs.entropy().sum(1))
    assert_close(ours.kl(other), reference.kl_divergence(theirs, their_other).sum(1))


@pytest.mark.parametrize("before_squashing", [2.0, -2.0, 0.0, 30.0, -30.0])
def test_squashed_log_probability(before_squashing):
    ours, u = Gaussian(torch.tensor([[0.5, -1, 0.3, 2]])), torch.tensor([[before_squashing, 0.4]])
    tanh = reference.TanhTransform(cache_size=1)
    theirs = reference.TransformedDistribution(reference.Normal(ours.mean, ours.std), [tanh])
    action, log_prob = ours.squashed_sample((u - ours.mean) / ours.std)
    assert_close(action, u.tanh())
    assert_close(log_prob, theirs.log_prob(tanh(u)).sum(1))


@pytest.mark.parametrize("choices", [(6,), (2, 3), (3, 2, 4)])
def test_categorical_equals_the_joint_distribution(choices):
    def joint(logits):
        options = torch.cartesian_prod(*logits.split(choices)).view(-1, len(choices))
        return reference.Categorical(logits=options.sum(1))

    logits, others = torch.randn(2, sum(choices), generator=torch.Generator().manual_seed(0))
    ours, theirs = Categorical(logits[None], choices), joint(logits)
    actions = torch.arange(np.prod(choices))
    assert_close(
        Categorical(logits.expand(len(actions), -1), choices).log_prob(actions), theirs.logits
    )
    assert_close(ours.entropy()[0], theirs.entropy())
    kl = ours.kl(Categorical(others[None], choices))
    assert_close(kl[0], reference.kl_divergence(theirs, joint(others)))
    assert ours.mode() == theirs.mode

    many = Categorical(logits.expand(DRAWS, -1), choices)
    shares = many.sample(many.noise(Random(0))).bincount(minlength=len(actions)) / DRAWS
    assert_close(shares, theirs.probs, atol=0.006, rtol=0)


def test_the_generator_is_splitmix64():
    first_outputs = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]  # of seed 0
    assert Random(1).integers(2**30, 3).tolist() == [bits >> 34 for bits in first_outputs]


def test_uniform_normal_and_integer_draws_have_their_distributions():
    random = Random(derive_seed(0))
    uniform, normal = random.uniform(DRAWS).numpy(), random.normal(DRAWS).numpy()
    assert uniform.min() > 0 and uniform.max() < 1
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    assert stats.kstest(normal, "norm").pvalue > 1e-3
    assert stats.chisquare(random.integers(7, DRAWS).bincount(minlength=7)).pvalue > 1e-3
    others = [uniform[1:], normal[1:], Random(derive_seed(1)).uniform(DRAWS - 1)]
    assert abs(np.corrcoef(uniform[:-1], others)[0, 1:]).max() < 0.015


def test_correlated_noise_has_unit_variance_and_its_correlation():
    noise = CorrelatedNoise(Random(0), (DRAWS,), correlation=0.8)
    draws = np.array([noise.draw().numpy().copy() for _ in range(3)])
    assert np.cov(draws)[2] == pytest.approx([0.64, 0.8, 1], abs=0.02)


def test_held_noise_stays_with_its_probability_and_still_samples_the_policy():
    random = Random(0)
    noise = HeldNoise(random, lambda: random.gumbel(DRAWS, 2), correlation=0.8)
    first, second = (noise.draw().clone() for _ in range(2))
    assert (first == second).all(1).float().mean() == pytest.approx(0.8, abs=0.006)
    policy = Categorical(torch.tensor([[0.75, 0.25]]).log(), (2,))
    assert policy.sample(second).float().mean() == pytest.approx(0.25, abs=0.006)
