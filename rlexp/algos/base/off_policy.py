"""What DQN, TD3 and SAC share: a replay buffer, and when to learn from it."""

import sys
from abc import abstractmethod
from contextlib import nullcontext
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from rlexp.algos.base.agent import Agent, AgentSettings, Context, Routine
from rlexp.algos.base.mask_checks import requiring_next_mask
from rlexp.buffers.replay import Replay
from rlexp.capture import captured
from rlexp.core.settings import Count, PositiveCount, Share
from rlexp.core.transition import Transition
from rlexp.core.user_code import is_users
from rlexp.networks.masks import Mask, any_allowed

Tau = Annotated[Share, Field(gt=0)]


class OffPolicySettings(AgentSettings):
    batch_size: Annotated[PositiveCount, Field(le=2**20)] = 64
    buffer_size: Annotated[PositiveCount, Field(lt=2**31 - 2**16)] = 100_000
    learning_starts: Count = 1_000
    random_steps: Count = 0  # act uniformly at random for so many steps at first
    train_every: PositiveCount = 1  # env steps
    updates: PositiveCount = 1  # each time
    n_step: Annotated[PositiveCount, Field(le=100)] = 1
    normalise_rewards: bool = False


class OffPolicy(Agent):
    Settings: ClassVar[type[AgentSettings]] = OffPolicySettings
    has_q = True
    target_is_watched = False  # for a user's agent that may be ignoring the env's mask

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.buffer = Replay(self.spec, settings.buffer_size, settings.n_step)
        self.reuse = settings.batch_size * settings.updates / settings.train_every
        self.learn_is_overridden = is_users(type(self).learn)

    @abstractmethod
    def update(self) -> None:
        """One gradient step."""

    def ends_return(self, step: Transition) -> Tensor:
        return step.discount == 0  # C51's grid has to hold values that reach past a time limit

    def remember(self, step: Transition) -> None:
        self.buffer.add(step)

    def batch(self, slots: Tensor | None = None) -> Transition:
        """The transitions in `slots`, or a uniform draw."""
        if slots is None:
            slots = self.buffer.draw(self.random, self.settings.batch_size)
        batch = self.buffer[slots]
        obs, next_obs = self.normalise(batch.obs), self.normalise(batch.next_obs)
        return batch._replace(obs=obs, next_obs=next_obs, reward=self.scaled_reward(batch.reward))

    def random_actions(self) -> Tensor:
        if self.action_mask is not None:
            allowed = Mask(self.spec).flags(self.action_mask)
            return any_allowed(allowed, self.random.uniform(self.spec.num_envs))
        if self.spec.discrete:
            return self.random.integers(self.spec.n_actions, self.spec.num_envs)
        return 2 * self.random.uniform(self.spec.num_envs, self.spec.action_size) - 1

    def act_in_training(self, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        action, max_q = super().act_in_training(obs)
        if self.settings.random_steps:
            random = self.random_actions()
            action = torch.where(
                self.step < self.settings.random_steps, random, action.view_as(random)
            )
        return action, max_q

    def steps_until_learning(self) -> int:
        # A variant's `learn` expects every step.
        if self.learn_is_overridden or self.settings.train_every <= self.spec.num_envs:
            return 1
        step = int(self.step)
        return min(self.steps_until(step, self.settings.train_every), self.steps_until_more(step))

    def steps_until(self, step: int, every: int) -> int:
        """How often the envs can step before they have passed the next multiple of `every`."""
        return -(-(every - step % every) // self.spec.num_envs)

    def steps_until_more(self, step: int) -> int:
        """The same, until `learn` has more to do than its updates."""
        return sys.maxsize

    def waits_for_episode_ends(self) -> bool:
        return False

    def routine(self, step: int) -> Routine | None:
        settings, envs = self.settings, self.spec.num_envs
        stride = max(settings.train_every, envs)
        is_regular = not (stride % settings.train_every or stride % envs or step % stride)
        if self.executor.interleaved or step < settings.learning_starts or not is_regular:
            return None
        every, times = stride // envs, stride // settings.train_every * settings.updates
        return Routine(every, self.captured_update, times, self.steps_until_more(step) // every)

    def learn(self, step: int, episode_ended: bool) -> None:
        settings = self.settings
        if step >= settings.learning_starts and (due := self.times_due(step, settings.train_every)):
            self.run_updates(due * settings.updates)

    def run_updates(self, count: int) -> None:
        self.captured_update.repeat(count)

    @captured
    def captured_update(self) -> None:
        with requiring_next_mask(self) if self.target_is_watched else nullcontext():
            self.one_update()
        self.finished_updates.add_(1)

    def one_update(self) -> None:
        """`update`, with whatever holds for every variant of it."""
        self.update()
