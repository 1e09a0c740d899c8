"""What TRPO and PPO share: generalised advantages, and epochs of minibatches over a rollout."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlexp.algos.base.agent import Context
from rlexp.algos.base.on_policy import OnPolicy, OnPolicySettings
from rlexp.capture import captured
from rlexp.core.settings import PositiveCount, Share


class AdvantageSettings(OnPolicySettings):
    gae_lambda: Share = 0.95
    epochs: PositiveCount = 10
    batch_size: PositiveCount | None = None  # unset means the whole rollout


class AdvantageLearner(OnPolicy):
    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.reuse = settings.epochs
        self.advantage = torch.zeros(self.size)
        self.value_target = torch.zeros(self.size)
        self.old_log_prob = torch.zeros(self.size)
        self.old_policy = torch.zeros(self.size, sum(self.spec.choices) + 2 * self.spec.action_size)
        self.order = torch.zeros(2 * settings.epochs * self.size, dtype=torch.int64)
        self.minibatches_done = torch.tensor([0])

    @abstractmethod
    def learn_minibatch(self, rows: Tensor, share: Tensor) -> None:
        """One gradient step. `share` weighs the rows: it adds up to 1, and is 0 for padding."""

    @captured
    def estimate_advantages(self, size: int) -> None:
        """A = Σ_k (γλ)^k δ_{t+k} (Schulman et al., 2016), and the policy as it acted."""
        batch = self.buffer.first(size)
        with self.acting():
            values, policy = self.critic(batch.obs), self.actor(batch.obs)
            errors = self.td_errors(batch, values)
            advantages = self.buffer.sums_ahead(errors, self.settings.gae_lambda)
            self.advantage[:size] = self.standardised(advantages)
            self.value_target[:size] = values + advantages
            self.old_log_prob[:size] = policy.log_prob(batch.action)
            self.old_policy[:size] = policy.parameters

    def fit_critic(self, rows: Tensor, share: Tensor) -> None:
        errors = self.critic(self.buffer.steps.obs[rows]) - self.value_target[rows]
        loss = (share * errors**2).sum()
        self.critic_optimiser.minimise(loss)
        self.log(critic_loss=loss)

    def run_epochs(self, size: int) -> None:
        """Deal the rows out into minibatches that differ by one row at most; -1 is padding."""
        count, epochs = int(self.buffer.count), self.settings.epochs
        width = min(size, self.settings.batch_size or size)
        minibatches = -(-count // width)
        order = np.full((epochs, width * minibatches), -1)
        order[:, :count] = np.arange(count)
        if minibatches > 1:
            shuffler = np.random.default_rng([self.seed, int(self.step)])
            shuffler.permuted(order[:, :count], axis=1, out=order[:, :count])
        dealt = order.reshape(epochs, width, minibatches).transpose(0, 2, 1).ravel()
        self.order[: len(dealt)] = torch.from_numpy(dealt)
        self.minibatches_done.zero_()
        self.next_minibatch.repeat(epochs * minibatches, width)

    @captured
    def next_minibatch(self, width: int) -> None:
        rows = self.order.unfold(0, width, width)[self.minibatches_done][0]
        self.minibatches_done.add_(1)
        real = rows >= 0
        self.learn_minibatch(torch.where(real, rows, 0), real / real.sum())
