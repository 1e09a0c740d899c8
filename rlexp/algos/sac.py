"""Soft Actor-Critic with a learned temperature (Haarnoja et al., 2018), continuous and discrete."""

import math
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from rlexp.algos.base.agent import Assessment, Context, Correlation
from rlexp.algos.base.off_policy import OffPolicy, OffPolicySettings, Tau
from rlexp.algos.losses import squared_error
from rlexp.core.randomness import CorrelatedNoise, Random
from rlexp.core.settings import CONTINUOUS, Layers, Needs, NonNegative, Number, Positive, Share
from rlexp.core.transition import Transition
from rlexp.networks.policies import StochasticPolicy
from rlexp.networks.target import Target
from rlexp.networks.values import action_value_network

DISCRETE = Needs("discrete actions", lambda _, spec: spec.discrete)


class SACSettings(OffPolicySettings):
    critic_lr: Positive = 1e-3
    critic_hidden: Layers | None = None  # network.hidden if unset
    tau: Tau = 0.005
    alpha: Positive = 0.1  # the first temperature
    alpha_lr: NonNegative = 1e-3  # 0 keeps it fixed
    target_entropy: Annotated[Number, CONTINUOUS] = -1.0  # for each action dimension
    target_entropy_share: Annotated[Share, DISCRETE] = 0.3  # of the uniform policy's
    noise_correlation: Annotated[Correlation, CONTINUOUS] = 0.0


class SAC(OffPolicy):
    Settings = SACSettings
    logged = ("critic_loss", "actor_loss", "entropy", "alpha")
    has_bonus = True
    critic_is_greedy = False

    def __init__(self, settings: Any, context: Context) -> None:
        spec, builder = context.spec, context.builder
        spec.require_bounded(settings.name)
        super().__init__(settings, context)
        if spec.discrete:
            self.target_entropy = settings.target_entropy_share * math.log(spec.n_actions)
        else:
            self.target_entropy = settings.target_entropy * spec.action_size
            shape = (spec.num_envs, spec.action_size)
            self.noise = CorrelatedNoise(self.random, shape, settings.noise_correlation)
        # The critics value each combination of a discrete action, so the actor chooses among those.
        self.actor = StochasticPolicy(builder, spec, tanh_mean=False, joint=True)
        self.critics: Any = nn.ModuleList(
            action_value_network(builder, spec, settings.critic_hidden) for _ in range(2)
        )
        self.log_alpha = nn.ParameterList([torch.tensor(math.log(settings.alpha))])
        self.actor_optimiser = self.adam(self.actor, settings.lr)
        self.critic_optimiser = self.adam(self.critics, settings.critic_lr)
        self.alpha_optimiser = self.adam(self.log_alpha, settings.alpha_lr)
        self.target = Target(self.critics)

    def alpha(self) -> Tensor:
        return self.log_alpha[0].detach().exp()

    def wanted_entropy(self, obs: Tensor) -> Tensor | float:
        if self.spec.masked:  # the uniform policy has only the allowed actions to choose from
            return (
                self.settings.target_entropy_share * self.allowed(obs).sum(1).float().log().mean()
            )
        return self.target_entropy

    def soft_value(self, critics: Any, obs: Tensor) -> tuple[Tensor, Tensor]:
        """V(s) = E[min Q(s, a) - α log π(a | s)] over a ~ π, and the entropy in it."""
        policy = self.actor(obs)
        if self.spec.discrete:  # few enough actions for the exact expectation
            q = (policy.log_p.exp() * torch.minimum(*(critic(obs) for critic in critics))).sum(1)
            entropy = policy.entropy()
        else:
            action, log_prob = policy.squashed_sample(policy.noise(self.random))
            q, entropy = torch.minimum(*(critic.of(obs, action) for critic in critics)), -log_prob
        return q + self.alpha() * entropy, entropy

    def critic_loss(self, batch: Transition) -> Tensor:
        with torch.no_grad():
            next_value, _ = self.soft_value(self.target.network, batch.next_obs)
            target = batch.reward + batch.discount * next_value
        first, second = (critic.of(batch.obs, batch.action) for critic in self.critics)
        return (squared_error(first, target) + squared_error(second, target)).mean()

    def update(self) -> None:
        batch = self.batch()
        critic_loss = self.critic_loss(batch)
        self.critic_optimiser.minimise(critic_loss)
        self.target.follow(self.settings.tau)

        value, entropies = self.soft_value(self.critics, batch.obs)
        actor_loss, entropy = -value.mean(), entropies.detach().mean()
        self.actor_optimiser.minimise(actor_loss)
        surplus = entropy - self.wanted_entropy(batch.obs)
        self.alpha_optimiser.minimise(self.log_alpha[0].exp() * surplus)
        self.log(
            critic_loss=critic_loss, actor_loss=actor_loss, entropy=entropy, alpha=self.alpha()
        )

    def act(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        policy = self.actor(obs)
        if self.spec.discrete:
            action, max_q = policy.sample(policy.noise(self.random)), self.critics[0](obs).amax(1)
        else:
            action = policy.sample(self.noise.draw()).tanh()
            max_q = self.critics[0].of(obs, policy.mode().tanh())
        return action, max_q

    def greedy(self, obs: Tensor) -> Tensor:
        mode = self.actor(obs).mode()
        return mode if self.spec.discrete else mode.tanh()

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        policy = self.actor(obs)
        if self.spec.discrete:
            action = policy.sample(policy.noise(random))
            log_prob = policy.log_prob(action)
        else:
            action, log_prob = policy.squashed_sample(policy.noise(random))
        bonus = -self.alpha() * log_prob
        q = torch.minimum(*(critic.of(obs, action) for critic in self.critics))
        return Assessment(action, q + bonus, bonus)
