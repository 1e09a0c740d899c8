"""What the policy-gradient algorithms share: a stochastic actor, a critic and a rollout."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from rlexp.algos.base.agent import Agent, AgentSettings, Assessment, Context, Correlation
from rlexp.algos.base.memory import sequence_length
from rlexp.algos.base.next_values import NextValues
from rlexp.algos.base.returns import sums_ahead
from rlexp.buffers.rollout import Rollout
from rlexp.capture import captured
from rlexp.core.randomness import CorrelatedNoise, HeldNoise, Random
from rlexp.core.settings import CONTINUOUS, Layers, Needs, Positive, PositiveCount
from rlexp.core.transition import Transition
from rlexp.core.user_code import is_users
from rlexp.errors import UserError
from rlexp.networks.policies import StochasticPolicy
from rlexp.networks.values import ValueNetwork

LONGEST_EPISODE = 8_192  # a longer one is learned from in parts
_SHORTEST_PADDING = 32
_WORTH_A_SHORTCUT = 32  # steps of a rollout

CRITIC = Needs("an algo.weight that uses a critic", lambda s, _: s.has_critic)


class OnPolicySettings(AgentSettings):
    rollout_steps: PositiveCount | None = None  # for each env; unset means whole episodes
    sequence_length: Annotated[PositiveCount, Field(le=256)] | None = None  # for a memory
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
    Settings: ClassVar[type[AgentSettings]] = OnPolicySettings
    critic_is_greedy = False
    trains_memory = True
    honours_masks = True  # the actor does, and no target looks at the next state's actions

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        spec, builder = context.spec, context.builder
        if settings.rollout_steps is None and spec.num_envs > 1:
            raise UserError("Several envs need fixed-length rollouts: set algo.rollout_steps=128.")
        episode = min(spec.max_episode_steps or LONGEST_EPISODE, LONGEST_EPISODE)
        seen = replace(spec, obs_dtype=torch.float32) if settings.normalise_observations else spec
        sequence = sequence_length(settings) if builder.settings.memory else None
        self.buffer = Rollout(seen, settings.rollout_steps or episode, sequence)
        # A user's code must never see padding, unless it is a torso that can't tell.
        self.may_pad = not is_users(type(self)) and builder.treats_rows_apart(spec.obs_shape)
        self.learn_is_overridden = is_users(type(self).learn)
        self.actor = StochasticPolicy(builder, spec, spec.bounded, settings.initial_std)
        self.has_critic = settings.has_critic
        if self.has_critic:
            self.critic = ValueNetwork(builder, spec, settings.critic_hidden)
            self.critic_optimiser = self.adam(self.critic, settings.critic_lr)
        # A shortcut, which a variant's own values, or a memory, might not allow.
        self.next_values: NextValues | None = None
        is_long = (settings.rollout_steps or 0) >= _WORTH_A_SHORTCUT
        if self.has_critic and is_long and self.may_pad and not sequence and self.step.is_cpu:
            steps = self.buffer.steps
            self.next_values = NextValues(self.executor, self.critic, steps, spec.num_envs)
        self.noise: HeldNoise | CorrelatedNoise
        correlation, shape = settings.noise_correlation, (spec.num_envs, sum(spec.choices))
        if correlation and spec.discrete:
            self.noise = HeldNoise(self.random, partial(self.random.gumbel, *shape), correlation)
        elif correlation:
            self.noise = CorrelatedNoise(
                self.random, (spec.num_envs, spec.action_size), correlation
            )

    @abstractmethod
    def update(self, rollout: Transition) -> None:
        """Learn from one rollout."""

    def act(self, obs: Tensor) -> tuple[Tensor, None]:
        policy = self.actor(obs)
        correlated = self.settings.noise_correlation
        return policy.sample(self.noise.draw() if correlated else policy.noise(self.random)), None

    def greedy(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mode()

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        policy = self.actor(obs)
        return Assessment(policy.sample(policy.noise(random)), self.critic(obs))

    def remember(self, step: Transition) -> None:
        """Observations are kept as the actor saw them, whatever the statistics do later."""
        obs, next_obs = self.normalise(step.obs), self.normalise(step.next_obs)
        reward = self.scaled_reward(step.reward)
        self.buffer.add(step._replace(obs=obs, next_obs=next_obs, reward=reward))

    def steps_until_learning(self) -> int:
        if self.learn_is_overridden:  # a variant's `learn` expects every step
            return 1
        return (self.buffer.size - int(self.buffer.count)) // self.spec.num_envs

    def waits_for_episode_ends(self) -> bool:
        return self.settings.rollout_steps is None

    def learn(self, step: int, episode_ended: bool) -> None:
        count, room = int(self.buffer.count), self.buffer.size
        whole_episodes = self.settings.rollout_steps is None
        if count == room or (episode_ended and whole_episodes):
            # Padding to a power of two keeps the shapes few, so each is compiled once.
            padded, power = whole_episodes and self.may_pad, 1 << (count - 1).bit_length()
            self.learn_from(min(room, max(_SHORTEST_PADDING, power)) if padded else count, padded)
            self.buffer.count.zero_()

    def learn_from(self, size: int, padded: bool) -> None:
        if self.next_values:
            self.next_values.prepare()
        self.captured_update(size, padded)

    @captured
    def captured_update(self, size: int, padded: bool) -> None:
        rollout = self.buffer.first(size, padded)
        if self.next_values and size == self.buffer.size and not padded:
            rollout = rollout.replace(value_at_cut=self.next_values.at_cuts)
        self.update(rollout)
        self.finished_updates.add_(1)

    def td_errors(self, rollout: Transition, values: Tensor) -> Tensor:
        """δ = r + γ V(s') - V(s)."""
        with torch.no_grad():
            if self.next_values and "value_at_cut" in rollout.extras:
                next_values = self.next_values(rollout, values)
            else:
                next_values = self.critic(rollout.next_obs)
            return rollout.reward + rollout.discount * next_values - values

    def sums_ahead(self, rollout: Transition, values: Tensor, decay: float = 1.0) -> Tensor:
        """Σ_k (γ decay)^k values[t + k], up to the end of the episode or of the rollout."""
        return sums_ahead(rollout, self.spec.num_envs, values, decay)

    def standardised(self, rollout: Transition, advantages: Tensor) -> Tensor:
        if not self.settings.normalise_advantages:
            return advantages
        spread = rollout.variance(advantages).sqrt()
        return (advantages - rollout.mean(advantages)) / (spread + 1e-8)
