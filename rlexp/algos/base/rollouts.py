"""What the agents share that learn from their latest steps, and then forget them."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from rlexp.algos.base.agent import Agent, AgentSettings, Context, Correlation
from rlexp.algos.base.memory import sequence_length
from rlexp.algos.base.next_values import NextValues
from rlexp.algos.base.returns import sums_ahead
from rlexp.buffers.rollout import Rollout
from rlexp.capture import captured
from rlexp.core.settings import PositiveCount
from rlexp.core.transition import Transition
from rlexp.core.user_code import is_users
from rlexp.errors import UserError

LONGEST_EPISODE = 8_192  # a longer one is learned from in parts
_SHORTEST_PADDING = 32
_WORTH_A_SHORTCUT = 32  # steps of a rollout


class RolloutSettings(AgentSettings):
    rollout_steps: PositiveCount | None = None  # for each env; unset means whole episodes
    sequence_length: Annotated[PositiveCount, Field(le=256)] | None = None  # for a memory
    normalise_rewards: bool = False
    noise_correlation: Correlation = 0.0

    @property
    def has_critic(self) -> bool:
        return True


class RolloutLearner(Agent):
    trains_memory = True
    honours_masks = True  # its networks do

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
        self.has_critic = settings.has_critic
        # A shortcut, which a variant's own values, or a memory, might not allow.
        self.next_values: NextValues | None = None
        is_long = (settings.rollout_steps or 0) >= _WORTH_A_SHORTCUT
        if self.has_critic and is_long and self.may_pad and not sequence and self.step.is_cpu:
            self.next_values = NextValues(self)

    @abstractmethod
    def update(self, rollout: Transition) -> None:
        """Learn from one rollout."""

    @abstractmethod
    def state_value(self, obs: Tensor) -> Tensor:
        """V(s)."""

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
                next_values = self.state_value(rollout.next_obs)
            return rollout.reward + rollout.discount * next_values - values

    def sums_ahead(self, rollout: Transition, values: Tensor, decay: float = 1.0) -> Tensor:
        """Σ_k (γ decay)^k values[t + k], up to the end of the episode or of the rollout."""
        return sums_ahead(rollout, self.spec.num_envs, values, decay)
