"""Parallelised Q-learning (Gallici et al., 2024): DQN with no replay and no target network.

Many envs at once stand in for the replay buffer, and `network.layer_norm` for the target network.
"""

from typing import Annotated, Any

import torch
from torch import Tensor

from rlexp.algos.base.agent import Assessment, Context
from rlexp.algos.base.epochs import InEpochs
from rlexp.algos.base.exploration import EpsilonGreedy
from rlexp.algos.base.q_settings import DECAY
from rlexp.algos.base.rollouts import RolloutSettings
from rlexp.algos.losses import squared_error
from rlexp.core.randomness import Random
from rlexp.core.settings import Count, PositiveCount, Share
from rlexp.core.transition import Transition
from rlexp.networks.values import QNetwork, pick


class PQNSettings(RolloutSettings):
    rollout_steps: PositiveCount = 32
    epochs: PositiveCount = 2
    batch_size: PositiveCount = 128
    q_lambda: Share = 0.65  # 0 is one-step Q-learning
    epsilon: Share = 0.05
    epsilon_start: Annotated[Share, DECAY] = 1.0
    epsilon_decay_steps: Count = 0


class PQN(InEpochs):
    Settings = PQNSettings
    logged = ("loss", "epsilon")
    has_q = True

    def __init__(self, settings: Any, context: Context) -> None:
        context.spec.require_discrete(settings.name)
        super().__init__(settings, context)
        self.online = QNetwork(self.builder, self.spec)
        self.optimiser = self.adam(self.online, settings.lr)
        self.epsilon_greedy = EpsilonGreedy(self, settings.noise_correlation)
        self.annotate(q_target=torch.zeros(1))

    def epsilon(self) -> Tensor | float:
        s = self.settings
        return self.schedule(s.epsilon_start, s.epsilon, s.epsilon_decay_steps)

    def act(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        q = self.online(obs)
        return self.epsilon_greedy(q, self.epsilon()), q.amax(1)

    def greedy(self, obs: Tensor) -> Tensor:
        return self.online(obs).argmax(1)

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        max_q, best = self.online(obs).max(1)
        return Assessment(best, max_q)

    def state_value(self, obs: Tensor) -> Tensor:
        return self.online(obs).amax(1)

    def update(self, rollout: Transition) -> None:
        """Peng's Q(λ): G = r + γ ((1 - λ) max Q(s', ·) + λ G'), as a sum of TD errors."""
        with self.acting():
            values = self.state_value(rollout.obs)
            errors = self.td_errors(rollout, values)
            returns = values + self.sums_ahead(rollout, errors, self.settings.q_lambda)
            self.annotate(q_target=returns)

    def update_minibatch(self, batch: Transition) -> None:
        loss = batch.mean(squared_error(pick(self.online(batch.obs), batch.action), batch.q_target))
        self.optimiser.minimise(loss)
        self.log(loss=loss, epsilon=self.epsilon())
