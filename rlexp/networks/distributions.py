"""Action distributions. Each is made from one tensor of parameters with a row per state."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rlexp.core.randomness import Random
from rlexp.networks.values import pick

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    """An independent choice for each action dimension; together they number one action."""

    def __init__(self, logits: Tensor, choices: tuple[int, ...]) -> None:
        self.parameters, self.choices = logits, choices
        parts = logits.split(list(choices), 1) if len(choices) > 1 else [logits]
        self.parts = [part.log_softmax(1) for part in parts]
        self.log_p = torch.cat(self.parts, 1) if len(choices) > 1 else self.parts[0]

    def _best(self, scores: Tensor) -> Tensor:
        first, *others = scores.split(list(self.choices), 1)
        action = first.argmax(1)
        for part in others:
            action = action * part.shape[1] + part.argmax(1)
        return action

    def mode(self) -> Tensor:
        return self._best(self.parameters)

    def noise(self, random: Random) -> Tensor:
        return random.gumbel(*self.parameters.shape)

    def sample(self, noise: Tensor) -> Tensor:
        return self._best(self.parameters + noise)  # the Gumbel-max trick

    def log_prob(self, action: Tensor) -> Tensor:
        terms = []
        for part in reversed(self.parts[1:]):
            terms.append(pick(part, action % part.shape[1]))
            action = action // part.shape[1]
        return sum(terms, pick(self.parts[0], action))

    def entropy(self) -> Tensor:
        return -(self.log_p.exp() * self.log_p).sum(1)

    def kl(self, other: "Categorical") -> Tensor:
        return (self.log_p.exp() * (self.log_p - other.log_p)).sum(1)


class Gaussian:
    """Independent normals. The parameters are the means, then the standard deviations."""

    def __init__(self, parameters: Tensor) -> None:
        self.parameters = parameters
        self.mean, self.std = parameters.chunk(2, 1)

    def mode(self) -> Tensor:
        return self.mean

    def noise(self, random: Random) -> Tensor:
        return random.normal(*self.mean.shape)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.std * noise

    def log_prob(self, action: Tensor) -> Tensor:
        return self._log_density((action - self.mean) / self.std)

    def _log_density(self, noise: Tensor) -> Tensor:
        return (-0.5 * noise**2 - self.std.log() - _HALF_LOG_TWO_PI).sum(1)

    def squashed_sample(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """tanh of a sample, and its log-probability."""
        u = self.sample(noise)
        log_slope = 2 * (math.log(2) - u - softplus(-2 * u))  # log(1 - tanh² u), but stable
        return u.tanh(), self._log_density(noise) - log_slope.sum(1)

    def entropy(self) -> Tensor:
        return (0.5 + _HALF_LOG_TWO_PI + self.std.log()).sum(1)

    def kl(self, other: "Gaussian") -> Tensor:
        spread = (self.std**2 + (self.mean - other.mean) ** 2) / other.std**2
        return ((other.std / self.std).log() + 0.5 * (spread - 1)).sum(1)
