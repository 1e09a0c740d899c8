"""What the policy-gradient algorithms share: a stochastic actor, a critic and a rollout."""

from abc import abstractmethod
from functools import partial
from typing import Annotated, Any

import torch
from torch import Tensor

from rlexp.algos.base.agent import Agent, AgentSettings, Assessment, Context, Correlation
from rlexp.buffers.rollout import Rollout
from rlexp.core.randomness import CorrelatedNoise, HeldNoise, Random
from rlexp.core.settings import CONTINUOUS, Layers, Needs, Positive, PositiveCount
from rlexp.core.spec import Transition
from rlexp.errors import UserError
from rlexp.networks.normalise import RewardScaler
from rlexp.networks.policies import StochasticPolicy
from rlexp.networks.values import ValueNetwork

LONGEST_EPISODE = 8_192  # a longer one is learned from in parts
_SHORTEST_PADDING = 32

CRITIC = Needs("an algo.weight that uses a critic", lambda s, _: s.has_critic)


class OnPolicySettings(AgentSettings):
    rollout_steps: PositiveCount | None = None  # for each env; unset means whole episodes
    critic_lr: Annotated[Positive, CRITIC] = 1e-3
    critic_hidden: Annotated[Layers | None, CRITIC] = None  # network.hidden if unset
    normalise_advantages: bool = False
    normalise_rewards: bool = False
    initial_std: Annotated[Positive | None, CONTINUOUS] = None  # unset: the state sets it
    noise_correlation: Correlation = 0.0

    @property
    def has_critic(self) -> bool:
        return True


class OnPolicy(Agent):
    critic_is_greedy = False
    reuse = 1.0

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        spec, builder = context.spec, context.builder
        if settings.rollout_steps is None and spec.num_envs > 1:
            raise UserError("Several envs need fixed-length rollouts: set algo.rollout_steps=128.")
        episode = min(spec.max_episode_steps or LONGEST_EPISODE, LONGEST_EPISODE)
        self.buffer = Rollout(spec, settings.rollout_steps or episode)
        self.size = len(self.buffer.steps.end)
        self.actor = StochasticPolicy(builder, spec, spec.bounded, settings.initial_std)
        self.has_critic = settings.has_critic
        if self.has_critic:
            self.critic = ValueNetwork(builder, spec, settings.critic_hidden)
            self.critic_optimiser = self.adam(self.critic, settings.critic_lr)
        if settings.normalise_rewards:
            self.reward_scaler = RewardScaler(spec.num_envs, settings.gamma)
        self.noise: HeldNoise | CorrelatedNoise
        correlation, shape = settings.noise_correlation, (spec.num_envs, sum(spec.choices))
        if correlation and spec.discrete:
            self.noise = HeldNoise(self.random, partial(self.random.gumbel, *shape), correlation)
        elif correlation:
            self.noise = CorrelatedNoise(
                self.random, (spec.num_envs, spec.action_size), correlation
            )

    @abstractmethod
    def update(self, size: int) -> None:
        """Learn from the first `size` rows of the rollout, padding included."""

    def act(self, obs: Tensor) -> tuple[Tensor, None]:
        policy = self.actor(obs)
        correlated = self.settings.noise_correlation
        return policy.sample(self.noise.draw() if correlated else policy.noise(self.random)), None

    def greedy(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mode()

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        policy = self.actor(obs)
        return Assessment(policy.sample(policy.noise(random)), self.critic(obs))

    def learning_reward(self, reward: Tensor) -> Tensor:
        return self.reward_scaler(reward) if self.settings.normalise_rewards else reward

    def remember(self, step: Transition) -> None:
        """Observations are kept as the actor saw them, whatever the statistics do later."""
        if self.settings.normalise_rewards:
            self.reward_scaler.update(step.reward, step.end)
        obs, next_obs = self.normalise(step.obs), self.normalise(step.next_obs)
        reward = self.learning_reward(step.reward)
        self.buffer.add(step._replace(obs=obs, next_obs=next_obs, reward=reward))

    def steps_until_learning(self) -> int:
        return (self.size - int(self.buffer.count)) // self.spec.num_envs

    def learn(self, step: int, episode_ended: bool) -> None:
        count = int(self.buffer.count)
        if count == self.size or (episode_ended and self.settings.rollout_steps is None):
            # Padding to a power of two keeps the shapes few, so each is compiled once.
            self.update(min(self.size, max(_SHORTEST_PADDING, 1 << (count - 1).bit_length())))
            self.buffer.count.zero_()

    def td_errors(self, batch: Transition, values: Tensor) -> Tensor:
        """δ = r + γ V(s') - V(s)."""
        with torch.no_grad():
            return batch.reward + batch.discount * self.critic(batch.next_obs) - values

    def standardised(self, advantages: Tensor) -> Tensor:
        if not self.settings.normalise_advantages:
            return advantages
        spread = self.buffer.variance(advantages).sqrt()
        return (advantages - self.buffer.mean(advantages)) / (spread + 1e-8)
