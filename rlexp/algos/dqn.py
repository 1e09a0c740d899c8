"""Deep Q-learning (Mnih et al., 2015), and Double DQN (van Hasselt et al., 2016).

Dueling DQN differs only in its network: see `QNetwork`. Rainbow's parts are in rainbow.py.
"""

from typing import Any

import torch
from torch import Tensor, nn

from rlexp.algos.base.agent import Assessment, Context
from rlexp.algos.base.exploration import EpsilonGreedy
from rlexp.algos.base.off_policy import OffPolicy
from rlexp.algos.base.q_settings import DQNSettings
from rlexp.algos.losses import huber_error, squared_error
from rlexp.capture import captured
from rlexp.core.randomness import Random
from rlexp.core.transition import Transition
from rlexp.networks.target import Target
from rlexp.networks.values import Ensemble, QNetwork, pick


class DQN(OffPolicy):
    Settings = DQNSettings
    logged = ("loss", "epsilon")

    def __init__(self, settings: Any, context: Context) -> None:
        context.spec.require_discrete(settings.name)
        super().__init__(settings, context)
        self.online = Ensemble(self.make_networks()).masked(self.spec)  # calling it calls the first
        self.target = Target(self.online)
        self.optimiser = self.adam(self.online, settings.lr)
        self.epsilon_greedy = EpsilonGreedy(self, settings.noise_correlation)

    def make_networks(self) -> list[nn.Module]:
        return [self.q_network()]

    def q_network(self) -> nn.Module:
        return QNetwork(self.builder, self.spec, self.settings.dueling)

    # Acting

    def q(self, obs: Tensor) -> Tensor:
        return self.online(obs)

    def epsilon(self) -> Tensor | float:
        s = self.settings
        return self.schedule(s.epsilon_start, s.epsilon, s.epsilon_decay_steps)

    def act(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        q = self.q(obs)
        return self.epsilon_greedy(q, self.epsilon()), q.amax(1)

    def greedy(self, obs: Tensor) -> Tensor:
        return self.q(obs).argmax(1)

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        max_q, best = self.q(obs).max(1)
        return Assessment(best, max_q)

    # Learning

    def next_value(self, next_obs: Tensor) -> Tensor:
        """max Q⁻(s', ·). In Double DQN, the online network chooses the action to be valued."""
        next_q = self.target(next_obs)
        chooser = self.online(next_obs) if self.settings.double else next_q
        return pick(next_q, chooser.argmax(1))

    def td_target(self, batch: Transition) -> Tensor:
        """y = r + γ max Q⁻(s', ·)."""
        return batch.reward + batch.discount * self.next_value(batch.next_obs)

    def losses(self, batch: Transition) -> tuple[Tensor, Tensor]:
        """Each step's loss of Q(s, a) against y, and the size of its error."""
        with torch.no_grad():
            y = self.td_target(batch)
        return self.compare(pick(self.online(batch.obs), batch.action), y)

    def compare(self, q: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        loss = huber_error if self.settings.loss == "huber" else squared_error
        return loss(q, y), (q - y).abs()

    def update(self) -> None:
        losses, _ = self.losses(self.batch())
        self.descend(losses.mean())

    def descend(self, loss: Tensor) -> None:
        self.optimiser.minimise(loss)
        self.log(loss=loss, epsilon=self.epsilon())

    def learn(self, step: int, episode_ended: bool) -> None:
        super().learn(step, episode_ended)
        if due := self.times_due(step, self.settings.target_every):
            self.update_target.repeat(due)

    def steps_until_more(self, step: int) -> int:
        return self.steps_until(step, self.settings.target_every)

    @captured
    def update_target(self) -> None:
        self.target.follow(self.settings.tau)
