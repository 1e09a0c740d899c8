"""Torsos as researchers write them. Each must train the same with capture on and off."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

WIDTH = 32
CASES = {}


def case(name, middle=lambda self, h: self.part(h), part=lambda self: nn.Identity(), native=True):
    """Two layers, with `middle` between them. `part` makes what that needs."""

    class Torso(nn.Module):
        def __init__(self, shape):
            super().__init__()
            self.first, self.last = nn.Linear(shape[0], WIDTH), nn.Linear(WIDTH, WIDTH)
            self.part = part(self)

        def forward(self, obs):
            hidden = self.first(obs.to(self.first.weight.dtype)).tanh()
            return self.last(middle(self, hidden)).tanh().float()

    CASES[name], globals()[name] = native, Torso


def unchanged(self, h):
    return h


def tokens(h):
    return h.view(-1, 4, 8)


case("Plain")
case("LayerNorm", part=lambda _: nn.LayerNorm(WIDTH))
case("RMSNorm", part=lambda _: nn.RMSNorm(WIDTH))
case("GroupNorm", part=lambda _: nn.GroupNorm(4, WIDTH))
case("BatchNorm", part=lambda _: nn.BatchNorm1d(WIDTH))
case("Dropout", part=lambda _: nn.Dropout(0.1))
case("Gelu", part=lambda _: nn.GELU())
case("Mish", part=lambda _: nn.Mish())
case("UnitLength", lambda _, h: F.normalize(h))
case("Standardised", lambda _, h: (h - h.mean(1, True)) / (h.std(1, keepdim=True) + 1e-5))
case("Spectral", unchanged, lambda self: parametrizations.spectral_norm(self.last))
case("SpectralByHook", unchanged, lambda self: nn.utils.spectral_norm(self.last), native=False)
case("WeightNorm", unchanged, lambda self: parametrizations.weight_norm(self.last))
case("WeightNormByHook", unchanged, lambda self: nn.utils.weight_norm(self.last), native=False)
case("Tied", lambda self, h: self.last(h).tanh() + F.linear(h, self.last.weight.t()))
case("Frozen", unchanged, lambda self: self.first.requires_grad_(False))
case("Unused", unchanged, lambda _: nn.Linear(2, 2))
case("WeightView", lambda self, h: h / self.last.weight.view(-1).abs().mean())
case("Noise", lambda self, h: h + 0.01 * torch.randn_like(h) if self.training else h)
case("Density", lambda _, h: h + Normal(h, 1.0, False).log_prob(h * 0))
case("CheckedDensity", lambda _, h: h + Normal(h, 1.0).log_prob(h * 0))
case("Double", unchanged, lambda self: self.double() and None)
case("DoubleInside", lambda _, h: (h.double().exp() / 3).float())
case("GRU", lambda self, h: self.part(h, self.part(h)), lambda _: nn.GRUCell(32, 32))
case(
    "LSTM",
    lambda self, h: self.part(tokens(h))[0].flatten(1),
    lambda _: nn.LSTM(8, 8, 1, True, True),
)
case("Conv1d", lambda self, h: self.part(tokens(h)).flatten(1), lambda _: nn.Conv1d(4, 4, 3, 1, 1))
case(
    "Embedding", lambda self, h: h + self.part((h[:, 0] > 0).long()), lambda _: nn.Embedding(2, 32)
)
case("TopK", lambda _, h: torch.zeros_like(h).scatter(1, *reversed(h.topk(8, 1))))
case("Sorted", lambda _, h: h.view(-1, 16, 2).sort(-1).values.flatten(1))
case("Cumulative", lambda _, h: h.softmax(1).cumsum(1))
case("Checkpointed", lambda self, h: checkpoint(self.last, h, use_reentrant=False))
case(
    "Conv2d",
    lambda self, h: self.part(h.view(-1, 2, 4, 4)).flatten(1),
    lambda _: nn.Conv2d(2, 2, 3, padding=1),
)
case(
    "Gathered",
    lambda self, h: h.gather(1, self.part.expand(len(h), -1)) + h[:, self.part],
    lambda _: torch.randint(WIDTH, (WIDTH,)),
)
case(
    "Fourier",
    lambda self, h: torch.cat([(h @ self.part).sin(), (h @ self.part).cos()], 1),
    lambda _: torch.randn(WIDTH, WIDTH // 2),
)
case(
    "Einsum",
    lambda self, h: torch.einsum("bki,kij->bkj", tokens(h), self.part).flatten(1),
    lambda _: nn.Parameter(0.3 * torch.randn(4, 8, 8)),
)
case(
    "Attention",
    lambda self, h: self.part(*[tokens(h)] * 3, need_weights=False)[0].flatten(1),
    lambda _: nn.MultiheadAttention(8, 2, batch_first=True),
)


def attend(self, h):
    query, key, value = self.part(tokens(h)).chunk(3, -1)
    future = torch.arange(4) > torch.arange(4)[:, None]
    return ((query @ key.mT).masked_fill(future, -math.inf).softmax(-1) @ value).flatten(1)


def clamp_in_place(self, h):
    self.last.weight.data.clamp_(-0.15, 0.15)
    return h


def clamp_by_assigning(self, h):
    self.last.weight.data = self.last.weight.data.clamp(-0.15, 0.15)
    return h


def write_through_views(self, h):
    h = h.clone()
    h[:, :8] = h[:, :8] * 2
    h[:, 8:16].relu_()
    return h


def add_hooks(self):
    self.first.register_forward_hook(lambda *call: call[2] * 2)
    self.last.weight.register_hook(lambda gradient: gradient.clamp(-0.01, 0.01))


def centre_in_place(self, h):
    if self.training:
        self.part.lerp_(h.detach().mean(0), 0.1)
    return h - self.part.clone()


def centre_by_assigning(self, h):
    if self.training:
        self.part = 0.9 * self.part + 0.1 * h.detach().mean(0)
    return h - self.part


def fade(self, h):
    if self.training:
        self.part *= 0.99
    return h * torch.tensor(self.part)


def with_backward(rule):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * 1

        @staticmethod
        def backward(context, gradient):
            return rule(gradient, *context.saved_tensors)

    return lambda _, h: Custom.apply(h)


case("OwnAttention", attend, lambda _: nn.Linear(8, 24))
case("ClampedInPlace", clamp_in_place)
case("ClampedByAssigning", clamp_by_assigning, native=False)
case("Views", write_through_views)
case("Hooks", unchanged, add_hooks)
case("RunningMean", centre_in_place, lambda _: torch.zeros(WIDTH))
case("RunningMeanByAssigning", centre_by_assigning, lambda _: torch.zeros(WIDTH), native=False)
case("FadingArray", fade, lambda _: np.ones(WIDTH, np.float32), native=False)
case("OwnBackward", with_backward(lambda g, x: g * (x.abs() < 0.5)))
case(
    "BranchInBackward", with_backward(lambda g, _: -g if g.abs().max() > 0.02 else g), native=False
)
case(
    "NumPyInBackward",
    with_backward(lambda g, _: -g if np.abs(g.numpy()).max() > 0.02 else g),
    native=False,
)
