"""REINFORCE and Actor-Critic: ∇J = E[ψ ∇ log π(a | s)], with six choices of the weight ψ."""

from typing import Any, Literal

import torch
from torch import Tensor

from rlexp.algos.base.agent import Context
from rlexp.algos.base.on_policy import OnPolicy, OnPolicySettings
from rlexp.capture import captured
from rlexp.core.settings import NonNegative
from rlexp.core.spec import Transition
from rlexp.networks.values import action_value_network


class PolicyGradientSettings(OnPolicySettings):
    weight: Literal["return", "reward_to_go", "baseline", "q", "advantage", "td_error"] = "td_error"
    reduction: Literal["mean", "sum"] | None = None  # of the actor's loss; see `summed`
    entropy_bonus: NonNegative = 0.0

    @property
    def has_critic(self) -> bool:
        return self.weight not in ("return", "reward_to_go")

    @property
    def summed(self) -> bool:
        """A mean over an episode's steps favours short episodes. With TD errors that is harmless,
        and the book's choice; with the whole return it would unlearn CartPole."""
        return self.reduction == "sum" if self.reduction else self.weight != "td_error"


class PolicyGradient(OnPolicy):
    Settings = PolicyGradientSettings
    logged = ("actor_loss", "critic_loss", "entropy", "weight_variance")

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.actor_optimiser = self.adam(self.actor, settings.lr)
        self.typical_weight = torch.zeros(())
        if settings.weight in ("q", "advantage"):
            self.q = action_value_network(context.builder, self.spec, settings.critic_hidden)
            self.q_optimiser = self.adam(self.q, settings.critic_lr)

    def weights(self, batch: Transition) -> Tensor:
        """ψ for each step. The critics that it comes from take a step of their own."""
        kind, rollout = self.settings.weight, self.buffer
        if not self.has_critic:
            reward_to_go = rollout.sums_ahead(batch.reward)
            return rollout.at_episode_start(reward_to_go) if kind == "return" else reward_to_go

        value = self.critic(batch.obs)
        error = self.td_errors(batch, value)
        if kind == "baseline":
            error = rollout.sums_ahead(error)  # TD errors add up to the reward-to-go less V(s)
        target = value.detach() + error
        critic_loss = rollout.mean((value - target) ** 2)
        self.critic_optimiser.minimise(critic_loss)
        self.log(critic_loss=critic_loss)
        if kind in ("baseline", "td_error"):
            return error

        q = self.q.of(batch.obs, batch.action)
        self.q_optimiser.minimise(rollout.mean((q - target) ** 2))
        return (q if kind == "q" else q - value).detach()

    def variance(self, weights: Tensor) -> Tensor:
        """About the mean of some 20 updates: within one episode, its return doesn't vary at all."""
        share = (1 / (self.actor_optimiser.steps + 1)).clamp(min=0.05).float()
        self.typical_weight.lerp_(self.buffer.mean(weights), share)
        return self.buffer.mean((weights - self.typical_weight) ** 2)

    def actor_loss(self, batch: Transition) -> Tensor:
        weights, policy = self.weights(batch), self.actor(batch.obs)
        entropy = self.buffer.mean(policy.entropy())
        loss = -self.buffer.mean(self.standardised(weights) * policy.log_prob(batch.action))
        if self.settings.entropy_bonus:
            loss = loss - self.settings.entropy_bonus * entropy
        self.log(entropy=entropy, weight_variance=self.variance(weights))
        return loss * self.buffer.count if self.settings.summed else loss

    def update(self, size: int) -> None:
        self.gradient_step(size)

    @captured
    def gradient_step(self, size: int) -> None:
        loss = self.actor_loss(self.buffer.first(size))
        self.actor_optimiser.minimise(loss)
        self.log(actor_loss=loss)
