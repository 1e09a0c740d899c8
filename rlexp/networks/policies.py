"""Networks that choose actions."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from rlexp.core.spec import Spec
from rlexp.networks.builder import Builder
from rlexp.networks.distributions import Categorical, Gaussian
from rlexp.networks.masks import Mask

_OUTPUT_GAIN = 0.01  # under orthogonal initialisation, start close to uniform
_MIN_STD = 1e-5  # softplus can round to 0


class StochasticPolicy(nn.Module):
    """π(a | s): categorical or Gaussian. `initial_std=None` lets the state set the deviation.

    Each dimension of a discrete action is chosen by itself, unless `joint`.
    """

    def __init__(
        self,
        builder: Builder,
        spec: Spec,
        tanh_mean: bool,
        initial_std: float | None = None,
        joint: bool = False,
    ) -> None:
        super().__init__()
        self.choices = (spec.n_actions,) if joint and spec.discrete else spec.choices
        self.tanh_mean, self.mask = tanh_mean, Mask(spec, joint)
        self.features = builder.features(spec.obs_shape)
        self.log_std = None
        if spec.discrete:
            outputs = sum(self.choices)
        elif initial_std is None:
            outputs = 2 * spec.action_size
        else:
            outputs = spec.action_size
            self.log_std = nn.Parameter(torch.full([outputs], math.log(initial_std)))
        self.head = builder.linear(self.features.size, outputs, _OUTPUT_GAIN)

    def distribution(self, parameters: Tensor) -> Any:
        return Categorical(parameters, self.choices) if self.choices else Gaussian(parameters)

    def forward(self, obs: Tensor) -> Categorical | Gaussian:
        output = self.head(self.features(obs))
        if self.choices:
            return self.distribution(self.mask(output, obs))
        if self.log_std is None:
            mean, spread = output.chunk(2, 1)
            std = softplus(spread) + _MIN_STD
        else:
            mean, std = output, self.log_std.exp().expand_as(output)
        return self.distribution(torch.cat([mean.tanh() if self.tanh_mean else mean, std], 1))


class DeterministicPolicy(nn.Module):
    """μ(s), between -1 and 1."""

    def __init__(self, builder: Builder, spec: Spec) -> None:
        super().__init__()
        self.features = builder.features(spec.obs_shape)
        self.head = builder.linear(self.features.size, spec.action_size, _OUTPUT_GAIN)

    def forward(self, obs: Tensor) -> Tensor:
        return self.head(self.features(obs)).tanh()
