"""Normalisers, noisy layers and torsos."""

import numpy as np
import pytest
import torch
from probes import make_agent

from rlexp.core.randomness import Random
from rlexp.core.spec import Spec
from rlexp.errors import UserError
from rlexp.networks.noisy import NoisyLinear, noise_from
from rlexp.networks.normalise import Normaliser, RewardScaler
from rlexp.networks.torsos import NatureCNN


def test_normaliser_equals_numpy_over_uneven_batches_far_from_zero():
    data = np.random.default_rng(0).normal([1_000, 0], [0.5, 30], (500, 2)).astype(np.float32)
    normaliser, exact = Normaliser([2]), data.astype(float)
    for batch in torch.from_numpy(data).split([1, 1, 7, 91, 400]):
        normaliser.update(batch)
    np.testing.assert_allclose(normaliser.variance, exact.var(0))
    expected = (exact - exact.mean(0)) / exact.std(0)
    np.testing.assert_allclose(normaliser(torch.from_numpy(data)), expected, atol=1e-4)
    assert normaliser(torch.tensor([[0, 1e6]])).tolist() == [[-10, 10]]


def test_rewards_are_divided_by_the_deviation_of_their_discounted_sums():
    scaler = RewardScaler(num_envs=2, gamma=0.5)
    for end in [False, True] * 50:
        scaler.update(torch.tensor([4.0, -8.0]), torch.tensor([end, True]))
    assert scaler(torch.tensor(4.0)).item() == pytest.approx(4 / np.std([4, 6, -8, -8]), rel=1e-4)


def test_noisy_layer_follows_the_factorised_formula():
    layer, x = NoisyLinear(torch.nn.Linear(4, 3), sigma=0.5), torch.tensor([1.0, -2, 3, 0.5])
    with noise_from(Random(0), layer):
        normal = Random(0).normal(7)
        of_inputs, of_outputs = (normal.sign() * normal.abs().sqrt()).split([4, 3])
        mean = layer.weight @ x + layer.bias
        torch.testing.assert_close(layer(x), mean + 0.5 / 4**0.5 * of_outputs * (of_inputs @ x + 1))
    torch.testing.assert_close(layer(x), mean)


def test_nature_cnn_has_the_papers_layers_and_sees_bytes_over_255():
    spec = Spec((4, 84, 84), torch.uint8, (6,))
    network = make_agent("dqn", spec, [512], torso=NatureCNN, buffer_size=1).online[0]
    shapes = [tuple(p.shape) for p in network.parameters() if p.ndim > 1]
    assert shapes == [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (512, 3136), (6, 512)]
    pixels = torch.full((1, 4, 84, 84), 51, dtype=torch.uint8)
    torch.testing.assert_close(network(pixels), network(torch.full(pixels.shape, 0.2)))


@pytest.mark.parametrize(("shape", "reason"), [((4,), "needs images"), ((4, 10, 10), "too small")])
def test_nature_cnn_refuses_what_it_cannot_see(shape, reason):
    with pytest.raises(UserError, match=reason):
        make_agent("dqn", Spec(shape, choices=(2,)), torso=NatureCNN, buffer_size=1)
