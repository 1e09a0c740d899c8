"""What TRPO and PPO share: generalised advantages, and how the critic is fitted."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from rlexp.algos.base.agent import AgentSettings, Context
from rlexp.algos.base.epochs import InEpochs
from rlexp.algos.base.on_policy import OnPolicy, OnPolicySettings
from rlexp.algos.losses import squared_error
from rlexp.core.settings import PositiveCount, Share
from rlexp.core.transition import Transition


class AdvantageSettings(OnPolicySettings):
    gae_lambda: Share = 0.95
    epochs: PositiveCount = 10
    batch_size: PositiveCount | None = None  # unset means the whole rollout


class AdvantageLearner(InEpochs, OnPolicy):
    Settings: ClassVar[type[AgentSettings]] = AdvantageSettings

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        one, policy = (
            torch.zeros(1),
            torch.zeros(1, sum(self.spec.choices) + 2 * self.spec.action_size),
        )
        self.annotate(advantage=one, value_target=one, old_log_prob=one, old_policy=policy)

    def advantages(self, rollout: Transition, values: Tensor) -> Tensor:
        """A = Σ_k (γλ)^k δ_{t+k} (Schulman et al., 2016)."""
        return self.sums_ahead(rollout, self.td_errors(rollout, values), self.settings.gae_lambda)

    def update(self, rollout: Transition) -> None:
        """Note what stays fixed during the epochs: the advantages, and the policy that acted."""
        with self.acting():
            values, policy = self.critic(rollout.obs), self.actor(rollout.obs)
            advantages = self.advantages(rollout, values)
            self.annotate(
                advantage=self.standardised(rollout, advantages),
                value_target=values + advantages,
                old_log_prob=policy.log_prob(rollout.action),
                old_policy=policy.parameters,
            )

    def critic_loss(self, batch: Transition) -> Tensor:
        return batch.mean(squared_error(self.critic(batch.obs), batch.value_target))

    def fit_critic(self, batch: Transition) -> None:
        loss = self.critic_loss(batch)
        self.critic_optimiser.minimise(loss)
        self.log(critic_loss=loss)
