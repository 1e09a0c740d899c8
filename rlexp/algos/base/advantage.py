"""What TRPO and PPO share: generalised advantages, and epochs of minibatches over a rollout."""

from abc import abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor

from rlexp.algos.base.agent import AgentSettings, Context
from rlexp.algos.base.on_policy import OnPolicy, OnPolicySettings
from rlexp.algos.losses import squared_error
from rlexp.buffers.minibatches import Minibatches, SequenceMinibatches
from rlexp.capture import captured
from rlexp.core.settings import PositiveCount, Share
from rlexp.core.transition import Transition


class AdvantageSettings(OnPolicySettings):
    gae_lambda: Share = 0.95
    epochs: PositiveCount = 10
    batch_size: PositiveCount | None = None  # unset means the whole rollout


class AdvantageLearner(OnPolicy):
    Settings: ClassVar[type[AgentSettings]] = AdvantageSettings

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.reuse = settings.epochs
        sizes, sequences = (
            (self.buffer.size, settings.epochs, settings.batch_size),
            self.buffer.sequences,
        )
        self.minibatches = (
            SequenceMinibatches(*sizes, sequences) if sequences else Minibatches(*sizes)
        )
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

    def annotate(self, **columns: Tensor) -> None:
        """Give the rollout's steps these columns, which each minibatch then has too."""
        for name, column in columns.items():
            self.buffer.write(slice(len(column)), {name: column})

    @abstractmethod
    def update_minibatch(self, batch: Transition) -> None:
        """One gradient step."""

    def critic_loss(self, batch: Transition) -> Tensor:
        return batch.mean(squared_error(self.critic(batch.obs), batch.value_target))

    def fit_critic(self, batch: Transition) -> None:
        loss = self.critic_loss(batch)
        self.critic_optimiser.minimise(loss)
        self.log(critic_loss=loss)

    def update_actor(self, rollout: Transition) -> None:
        """For an actor that takes one step a rollout. It is plain Python, so it can branch."""

    def learn_from(self, size: int, padded: bool) -> None:
        super().learn_from(size, padded)
        if type(self).update_actor is not AdvantageLearner.update_actor:  # slicing takes a while
            self.update_actor(self.buffer.first(size, padded))
        count, seed = int(self.buffer.count), [self.seed, int(self.step)]
        for times, *shape in self.minibatches.deal(count, size, self.may_pad, seed):
            self.next_minibatch.repeat(times, *shape)

    @captured
    def next_minibatch(self, width: int, padded: bool) -> None:
        self.update_minibatch(self.minibatches.take(self.buffer.steps, width, padded))
