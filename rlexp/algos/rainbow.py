"""The parts of Rainbow (Hessel et al., 2018), and clipped double Q-learning.

Each class is DQN with one change. A setting adds it, and they combine freely, since each calls
`super()` for whatever it leaves alone. n-step returns need no class: the buffer folds them.
"""

from typing import Any

import torch
from torch import Tensor, nn

from rlexp.algos.base.agent import Context
from rlexp.algos.dqn import DQN
from rlexp.algos.losses import cross_entropy, quantile_error, require_same_shape
from rlexp.buffers.priorities import Priorities
from rlexp.core.transition import Transition
from rlexp.networks.masks import FORBIDDEN, is_allowed
from rlexp.networks.noisy import make_noisy, noise_from
from rlexp.networks.values import QNetwork, pick


class Part(DQN):
    def expected(self, output: Tensor) -> Tensor:
        """The Q-value that a network's output stands for."""
        return output


class Noisy(Part):
    """Explores through noise in the weights, whose size is learned (Fortunato et al., 2018)."""

    def q_network(self) -> nn.Module:
        return make_noisy(super().q_network(), self.settings.noisy_sigma)

    def act_in_training(self, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        with noise_from(self.random, self.online[0]):
            return super().act_in_training(obs)

    def one_update(self) -> None:
        with noise_from(self.random, self.online, self.target.network):
            super().one_update()


class Prioritised(Part):
    """Replays a step more often the larger its last error was (Schaul et al., 2016)."""

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.priorities = Priorities(self.buffer.size, settings.priority_exponent)

    def remember(self, step: Transition) -> None:
        super().remember(step)
        self.priorities.add(self.buffer.newest())

    def batch(self, slots: Tensor | None = None) -> Transition:
        if slots is None:
            slots = self.priorities.draw(self.random, self.settings.batch_size)
        return super().batch(slots).replace(slot=slots)

    def update(self) -> None:
        s, batch = self.settings, self.batch()
        losses, errors = self.losses(batch)
        beta = self.schedule(s.importance_start, 1, s.importance_steps)
        weights = self.priorities.weights(batch.slot, beta)
        require_same_shape(1, losses=losses, errors=errors, weights=weights)
        self.priorities.update(batch.slot, errors)
        self.descend((weights * losses).mean())  # the weights undo the bias of the draw


class Clipped(Part):
    """Two networks learn one target, which trusts the lower of them (Fujimoto et al., 2018)."""

    def make_networks(self) -> list[nn.Module]:
        return [self.q_network(), self.q_network()]

    def next_value(self, next_obs: Tensor) -> Tensor:
        next_qs = [network(next_obs) for network in self.target.network]
        chooser = self.online(next_obs) if self.settings.double else next_qs[0]
        best = self.expected(chooser).argmax(1)
        first, second = (pick(next_q, best) for next_q in next_qs)
        is_lower = self.expected(first) <= self.expected(second)
        return torch.where(is_lower[:, None] if first.ndim > 1 else is_lower, first, second)

    def losses(self, batch: Transition) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            y = self.td_target(batch)
        (first, error), (second, _) = (
            self.compare(pick(network(batch.obs), batch.action), y) for network in self.online
        )
        return first + second, error


class Distributional(Part):
    """Learns the distribution Z(s, a) of the return, as some atoms. Q is its mean."""

    def q_network(self) -> nn.Module:
        return QNetwork(self.builder, self.spec, self.settings.dueling, (self.settings.atoms,))

    def q(self, obs: Tensor) -> Tensor:
        return self.expected(self.online(obs))

    def next_value(self, next_obs: Tensor) -> Tensor:
        next_z = self.target(next_obs)
        chooser = self.online(next_obs) if self.settings.double else next_z
        return pick(next_z, self.expected(chooser).argmax(1))

    def next_atoms(self, batch: Transition) -> Tensor:
        atoms = self.next_value(batch.next_obs)
        if atoms.shape != (wanted := (len(batch.obs), self.settings.atoms)):
            raise ValueError(f"With algo.distribution, next_value must have the shape {wanted}.")
        return atoms


class C51(Distributional):
    """The atoms are logits over a fixed grid of returns (Bellemare et al., 2017)."""

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.grid = torch.linspace(settings.v_min, settings.v_max, settings.atoms)

    def expected(self, output: Tensor) -> Tensor:
        q = (output.softmax(-1) * self.grid).sum(-1)
        return torch.where(is_allowed(output[..., 0]), q, FORBIDDEN) if self.spec.masked else q

    def td_target(self, batch: Transition) -> Tensor:
        """Equation 7: each atom moves to r + γz, and splits between its two neighbours."""
        grid, probabilities = self.grid, self.next_atoms(batch).softmax(1)
        moved = (batch.reward[:, None] + batch.discount[:, None] * grid).clamp(grid[0], grid[-1])
        per_spacing = (len(grid) - 1) / (grid[-1] - grid[0])
        closeness = (1 - (moved[:, :, None] - grid).abs() * per_spacing).clamp(min=0)
        return (closeness * probabilities[:, :, None]).sum(1)

    def compare(self, q: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        loss, entropy = cross_entropy(q, y), -(y * (y + 1e-12).log()).sum(1)
        return loss, (loss - entropy).clamp(min=0)  # the error is the KL divergence


class QuantileRegression(Distributional):
    """The atoms are the returns at evenly spaced quantiles (Dabney et al., 2018)."""

    def expected(self, output: Tensor) -> Tensor:
        return output.mean(-1)

    def td_target(self, batch: Transition) -> Tensor:
        return batch.reward[:, None] + batch.discount[:, None] * self.next_atoms(batch)

    def compare(self, q: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        levels = (torch.arange(q.shape[1], device=q.device) + 0.5) / q.shape[1]
        loss = quantile_error(q, y, levels)
        return loss, loss
