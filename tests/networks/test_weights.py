"""Adam against torch.optim, and target copies."""

import copy

import pytest
import torch
from probes import make_agent
from torch import nn

from rlexp.networks.adam import Adam
from rlexp.networks.target import Target


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(2, 3, 2), nn.Tanh(), nn.Flatten(), nn.Linear(12, 4), nn.LayerNorm(4)
    )


@pytest.mark.parametrize("max_norm", [None, 0.05, 1e3])
@pytest.mark.parametrize("eps", [1e-8, 1e-2])  # a large one makes the gradient's scale matter
def test_adam_and_clipping_equal_torchs(max_norm, eps):
    ours, theirs = network(), network()
    adam = Adam(ours, lambda: 0.01, max_norm, eps)
    reference = torch.optim.Adam(theirs.parameters(), 0.01, eps=eps)
    for _ in range(20):
        x, y = torch.randn(8, 2, 3, 3), torch.randn(8, 4)
        adam.minimise((ours(x) - y).square().mean())
        reference.zero_grad()
        (theirs(x) - y).square().mean().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), max_norm or torch.inf)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_freezing_sharing_and_reassigning_go_as_in_torch():
    def trained(make_step):
        net = network()
        steps = [make_step(net), make_step(net[3])]  # two optimisers share a layer
        for time in range(12):
            net[0].requires_grad_(3 <= time < 9)
            net[3].weight.data = net[3].weight.data.view(-1).clamp(-0.2, 0.2).view(4, 12)
            for step in steps:
                step(net(torch.randn(8, 2, 3, 3)).sin().sum())
        return net.state_dict()

    def torchs(net):
        adam = torch.optim.Adam(net.parameters(), 0.01)
        return lambda loss: (adam.zero_grad(), loss.backward(), adam.step())

    torch.testing.assert_close(trained(lambda net: Adam(net, 0.01).minimise), trained(torchs))


@pytest.mark.parametrize("width", [4, 7])
def test_a_layer_that_is_put_in_later_is_trained(width):
    net = nn.Sequential(nn.Linear(2, 4))
    adam = Adam(net, 0.1)
    net[0] = nn.Linear(2, width)
    before = net[0].bias.clone()
    adam.minimise(net(torch.ones(1, 2)).sum())
    torch.testing.assert_close(net[0].bias, before - 0.1)


def test_frozen_weights_stay_as_they_are():
    ours = network()
    before = ours[0].requires_grad_(False).weight.clone()
    Adam(ours, lambda: 0.1).minimise(ours(torch.randn(8, 2, 3, 3))[:, 0].sum())
    assert torch.equal(ours[0].weight, before)


@pytest.mark.parametrize(("step", "lr"), [(0, 0.2), (75, 0.053), (500, 0.004)])
def test_learning_rate_decay(step, lr):
    agent = make_agent("dqn", lr=0.2, lr_decay_steps=100)
    agent.step.fill_(step)
    assert agent.optimiser.lr() == pytest.approx(lr, rel=1e-5)


@pytest.mark.parametrize("tau", [1, 0.25])
def test_a_target_starts_equal_and_moves_only_when_told(tau):
    online = nn.Sequential(network(), nn.BatchNorm1d(4))
    adam, start = Adam(online, lambda: 0.1), copy.deepcopy(online.state_dict())
    target = Target(online)
    adam.minimise(online(torch.randn(8, 2, 3, 3)).sin().sum())
    torch.testing.assert_close(target.network.state_dict(), start, atol=0, rtol=0)

    target.follow(tau)
    mixed = {name: tau * p + (1 - tau) * start[name] for name, p in online.named_parameters()}
    torch.testing.assert_close(target.network.state_dict(), online.state_dict() | mixed)
