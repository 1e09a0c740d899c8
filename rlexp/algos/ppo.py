"""Proximal Policy Optimisation with the clipped objective (Schulman et al., 2017)."""

from typing import Any

import torch
from torch import Tensor

from rlexp.algos.base.advantage import AdvantageLearner, AdvantageSettings
from rlexp.algos.base.agent import Context
from rlexp.core.settings import NonNegative, Positive


class PPOSettings(AdvantageSettings):
    clip: Positive = 0.2
    entropy_bonus: NonNegative = 0.0


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Equation 7: nothing is gained by moving the ratio further than `clip` from 1."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


class PPO(AdvantageLearner):
    Settings = PPOSettings
    logged = ("actor_loss", "critic_loss", "entropy", "kl", "clipped_share")

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.actor_optimiser = self.adam(self.actor, settings.lr)

    def update(self, size: int) -> None:
        self.estimate_advantages(size)
        self.run_epochs(size)

    def learn_minibatch(self, rows: Tensor, share: Tensor) -> None:
        s, steps = self.settings, self.buffer.steps
        policy = self.actor(steps.obs[rows])
        log_ratio = policy.log_prob(steps.action[rows]) - self.old_log_prob[rows]
        ratio, entropy = log_ratio.exp(), policy.entropy()
        objective = clipped_objective(ratio, self.advantage[rows], s.clip)
        if s.entropy_bonus:
            objective = objective + s.entropy_bonus * entropy
        loss = -(share * objective).sum()
        self.actor_optimiser.minimise(loss)
        self.log(
            actor_loss=loss,
            entropy=(share * entropy).sum(),
            kl=(share * (ratio - 1 - log_ratio)).sum(),
            clipped_share=(share * ((ratio - 1).abs() > s.clip)).sum(),
        )
        self.fit_critic(rows, share)
