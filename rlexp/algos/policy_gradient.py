"""REINFORCE and Actor-Critic: ∇J = E[ψ ∇ log π(a | s)], with six choices of the weight ψ."""

from typing import Any, Literal

import torch
from torch import Tensor

from rlexp.algos.base.agent import Context
from rlexp.algos.base.on_policy import OnPolicy, OnPolicySettings
from rlexp.algos.base.returns import at_episode_start
from rlexp.algos.losses import squared_error
from rlexp.core.settings import NonNegative
from rlexp.core.transition import Transition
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

    def weights(self, rollout: Transition) -> Tensor:
        """ψ for each step. The critics that it comes from take a step of their own."""
        kind = self.settings.weight
        if not self.has_critic:
            reward_to_go = self.sums_ahead(rollout, rollout.reward)
            if kind == "return":
                return at_episode_start(rollout, self.spec.num_envs, reward_to_go)
            return reward_to_go

        value = self.critic(rollout.obs)
        error = self.td_errors(rollout, value)
        if kind == "baseline":  # TD errors add up to the reward-to-go less V(s)
            error = self.sums_ahead(rollout, error)
        target = value + error
        critic_loss = rollout.mean(squared_error(value, target))
        self.critic_optimiser.minimise(critic_loss)
        self.log(critic_loss=critic_loss)
        if kind in ("baseline", "td_error"):
            return error

        q = self.q.of(rollout.obs, rollout.action)
        self.q_optimiser.minimise(rollout.mean(squared_error(q, target)))
        return (q if kind == "q" else q - value).detach()

    def actor_loss(self, rollout: Transition) -> Tensor:
        """-ψ log π(a | s), whose gradient is the policy gradient, downhill."""
        weights, policy = self.weights(rollout), self.actor(rollout.obs)
        entropy = policy.entropy()
        gains = self.standardised(rollout, weights) * policy.log_prob(rollout.action)
        if self.settings.entropy_bonus:
            gains = gains + self.settings.entropy_bonus * entropy
        self.log(entropy=rollout.mean(entropy), weight_variance=self.variance(rollout, weights))
        return -rollout.sum(gains) if self.settings.summed else -rollout.mean(gains)

    def update(self, rollout: Transition) -> None:
        loss = self.actor_loss(rollout)
        self.actor_optimiser.minimise(loss)
        self.log(actor_loss=loss)

    def variance(self, rollout: Transition, weights: Tensor) -> Tensor:
        """About the mean of some 20 updates: within one episode, its return doesn't vary at all."""
        share = (1 / (self.actor_optimiser.steps + 1)).clamp(min=0.05).float()
        self.typical_weight.lerp_(rollout.mean(weights.detach()), share)
        return rollout.mean((weights - self.typical_weight) ** 2)
