"""TD3 (Fujimoto et al., 2018). With one critic, no delay and no target noise it is DDPG."""

from functools import reduce
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from rlexp.algos.base.agent import Assessment, Context, Correlation, Routine
from rlexp.algos.base.off_policy import OffPolicy, OffPolicySettings, Tau
from rlexp.algos.losses import squared_error
from rlexp.capture import captured
from rlexp.core.randomness import CorrelatedNoise, Random
from rlexp.core.settings import Layers, Needs, NonNegative, Positive, PositiveCount
from rlexp.core.transition import Transition
from rlexp.networks.policies import DeterministicPolicy
from rlexp.networks.target import Target
from rlexp.networks.values import ContinuousQNetwork

SMOOTHING = Needs("algo.target_noise above 0", lambda s, _: s.target_noise)


class TD3Settings(OffPolicySettings):
    critic_lr: Positive = 1e-3
    critic_hidden: Layers | None = None  # network.hidden if unset
    tau: Tau = 0.005
    noise: NonNegative = 0.1  # of exploration; 1 is half the action range
    noise_correlation: Correlation = 0.0
    critics: PositiveCount = 2
    policy_delay: PositiveCount = 2
    target_noise: NonNegative = 0.2
    target_noise_clip: Annotated[NonNegative, SMOOTHING] = 0.5


class TD3(OffPolicy):
    Settings = TD3Settings
    logged = ("critic_loss", "actor_loss")

    def __init__(self, settings: Any, context: Context) -> None:
        spec, builder = context.spec, context.builder
        spec.require_continuous(settings.name)
        spec.require_bounded(settings.name)
        super().__init__(settings, context)
        self.actor = DeterministicPolicy(builder, spec)
        self.critics: Any = nn.ModuleList(
            ContinuousQNetwork(builder, spec, settings.critic_hidden)
            for _ in range(settings.critics)
        )
        self.actor_optimiser = self.adam(self.actor, settings.lr)
        self.critic_optimiser = self.adam(self.critics, settings.critic_lr)
        self.target_actor = Target(self.actor)
        self.target_critics = Target(self.critics)
        shape = (spec.num_envs, spec.action_size)
        self.noise = CorrelatedNoise(self.random, shape, settings.noise_correlation)

    def act(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        action, q, _ = self.assess(obs, self.random)
        explored = (action + self.settings.noise * self.noise.draw()).clamp(-1, 1)
        return explored, q

    def greedy(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        action = self.actor(obs)
        return Assessment(action, self.critics[0].of(obs, action))

    def critic_loss(self, batch: Transition) -> Tensor:
        """Σ_i (Q_i(s, a) - y)², with y = r + γ min_i Q⁻_i(s', μ⁻(s') + clipped noise)."""
        s = self.settings
        with torch.no_grad():
            action = self.target_actor(batch.next_obs)
            noise = s.target_noise * self.random.normal(*action.shape)
            action = (action + noise.clamp(-s.target_noise_clip, s.target_noise_clip)).clamp(-1, 1)
            values = [q.of(batch.next_obs, action) for q in self.target_critics.network]
            target = batch.reward + batch.discount * reduce(torch.minimum, values)
        errors = [squared_error(q.of(batch.obs, batch.action), target) for q in self.critics]
        return reduce(torch.add, errors).mean()

    def update_critics(self) -> Transition:
        batch = self.batch()
        loss = self.critic_loss(batch)
        self.critic_optimiser.minimise(loss)
        self.log(critic_loss=loss)
        return batch

    def update(self) -> None:
        batch = self.update_critics()
        loss = -self.critics[0].of(batch.obs, self.actor(batch.obs)).mean()
        self.actor_optimiser.minimise(loss)
        self.target_actor.follow(self.settings.tau)
        self.target_critics.follow(self.settings.tau)
        self.log(actor_loss=loss)

    @captured
    def update_without_actor(self) -> None:
        self.update_critics()
        self.finished_updates.add_(1)

    def routine(self, step: int) -> Routine | None:
        return super().routine(step) if self.settings.policy_delay == 1 else None

    def run_updates(self, count: int) -> None:
        done = int(self.finished_updates)
        for number in range(done + 1, done + count + 1):
            if number % self.settings.policy_delay:
                self.update_without_actor()
            else:
                self.captured_update()
