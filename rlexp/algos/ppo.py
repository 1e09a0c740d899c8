"""Proximal Policy Optimisation with the clipped objective (Schulman et al., 2017)."""

from typing import Any

import torch
from torch import Tensor

from rlexp.algos.base.advantage import AdvantageLearner, AdvantageSettings
from rlexp.algos.base.agent import Context
from rlexp.core.settings import NonNegative, Positive
from rlexp.core.transition import Transition


class PPOSettings(AdvantageSettings):
    clip: Positive = 0.2
    entropy_bonus: NonNegative = 0.0


class PPO(AdvantageLearner):
    Settings = PPOSettings
    logged = ("actor_loss", "critic_loss", "entropy", "kl", "clipped_share")

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.actor_optimiser = self.adam(self.actor, settings.lr)

    def actor_loss(self, batch: Transition) -> Tensor:
        """Equation 7: nothing is gained by moving the ratio further than `clip` from 1."""
        policy, clip = self.actor(batch.obs), self.settings.clip
        log_ratio = policy.log_prob(batch.action) - batch.old_log_prob
        ratio, advantage, entropy = log_ratio.exp(), batch.advantage, policy.entropy()
        objective = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
        if self.settings.entropy_bonus:
            objective = objective + self.settings.entropy_bonus * entropy
        self.log_progress(batch, ratio, log_ratio, entropy)
        return -batch.mean(objective)

    def update_minibatch(self, batch: Transition) -> None:
        loss = self.actor_loss(batch)
        self.actor_optimiser.minimise(loss)
        self.log(actor_loss=loss)
        self.fit_critic(batch)

    def log_progress(
        self, batch: Transition, ratio: Tensor, log_ratio: Tensor, entropy: Tensor
    ) -> None:
        self.log(
            entropy=batch.mean(entropy),
            kl=batch.mean(ratio - 1 - log_ratio),
            clipped_share=batch.mean(((ratio - 1).abs() > self.settings.clip).float()),
        )
