"""What the training loop asks of an algorithm."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from rlexp.algos.base.diagnostics import Diagnostics
from rlexp.capture import Executor
from rlexp.core.randomness import Random, derive_seed
from rlexp.core.settings import Count, Positive, Settings, Share
from rlexp.core.spec import Spec
from rlexp.core.transition import Transition
from rlexp.errors import UserError
from rlexp.networks.adam import Adam
from rlexp.networks.builder import Builder, evaluating
from rlexp.networks.masks import FAR_TOO_LARGE, Mask
from rlexp.networks.normalise import OBSERVATION_NORMALISERS, RewardScaler, observation_normaliser

_FINAL_LR_SHARE = 0.02  # not 0, so that a run which is given a larger budget goes on learning
Correlation = Annotated[Share, Field(lt=1)]


class AgentSettings(Settings):
    name: str = ""
    agent: str = ""  # module:Class
    gamma: Share = 0.99
    lr: Positive = 1e-3
    lr_decay_steps: Count = 0  # learning rates fall linearly over so many steps; 0 is never
    max_grad_norm: Positive | None = None
    adam_eps: Positive = 1e-8
    normalise_observations: bool = False


@dataclass(frozen=True)
class Context:
    spec: Spec
    builder: Builder
    executor: Executor
    seed: int


class Assessment(NamedTuple):
    """An action of the policy that the critic describes, and what the critic expects of it."""

    action: Tensor
    value: Tensor
    bonus: Tensor | float = 0.0  # what the agent adds to this step's reward


class Routine(NamedTuple):
    """A stretch in which `learn` only calls `update` so many times, after so many steps."""

    every: int  # steps of every env
    update: Any  # a captured method
    times: int
    rounds: int


class Agent(ABC):
    """docs/algorithms/variants.md describes each method that a variant may override or call."""

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    logged: ClassVar[tuple[str, ...]] = ()  # the columns of train.csv
    unsupported: ClassVar[tuple[str, ...]] = ()  # settings that must keep their defaults
    has_q = False  # whether `act` reports max Q
    has_critic = True
    has_bonus = False
    critic_is_greedy = True  # whether the critic describes the `greedy` policy
    trains_memory = False  # whether it learns from steps in time order, as `network=gru` needs
    honours_masks = False  # true vouches that a user's agent never learns from a forbidden action

    buffer: Any = None
    memories: dict[str, Any] = {}  # the networks that have a memory, by its name in the carry
    reuse = 1.0  # how many samples are learned from for each env step

    def __init__(self, settings: Any, context: Context) -> None:
        if (memory := context.builder.settings.memory) and not self.trains_memory:
            raise UserError(
                f"{settings.name} can't train a memory (network={memory}), since it doesn't learn "
                "from steps in time order. Use algo=ppo, or let it see the last few observations "
                "with env.frame_stack=4."
            )
        self.settings, self.spec, self.seed = settings, context.spec, context.seed
        self.builder, self.executor = context.builder, context.executor
        self.random = Random(derive_seed(context.seed, "agent"))
        self.step = torch.tensor(0)  # env steps so far
        self.finished_updates = torch.tensor(0)
        self.device = self.step.device
        self.log = Diagnostics(
            self.logged, self.step, FAR_TOO_LARGE if self.spec.masked else math.inf
        )
        self.carry: dict[str, Tensor] = {}  # while acting: that of the envs being played
        self.action_mask: Tensor | None = None  # and their mask, if they have one
        self.normalise: nn.Module = nn.Identity()
        if settings.normalise_observations:
            self.normalise = observation_normaliser(self.spec)
        self.reward_scaler: RewardScaler | None = None
        if getattr(settings, "normalise_rewards", False):
            self.reward_scaler = RewardScaler(self.spec.num_envs, settings.gamma)

    @abstractmethod
    def act(self, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Exploring actions, and max Q if there is a Q function."""

    @abstractmethod
    def greedy(self, obs: Tensor) -> Tensor:
        """The best actions as far as the agent knows."""

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        raise UserError(
            f"To measure its bias, {type(self).__name__} has to define assess. If it has no "
            "critic, give it has_critic = False."
        )

    def initial_carry(self) -> dict[str, Tensor]:
        """What the policy remembers within an episode, as it is at the start of one."""
        return {}

    @abstractmethod
    def remember(self, step: Transition) -> None:
        """Take in one step of every env."""

    def steps_until_learning(self) -> int:
        """How often the envs may step before `learn` has to be called."""
        return 1

    def routine(self, step: int) -> Routine | None:
        """Native code can follow a routine without coming back to Python."""
        return None

    def waits_for_episode_ends(self) -> bool:
        """Whether `learn` also has to be called as soon as an episode ends."""
        return True

    @abstractmethod
    def learn(self, step: int, episode_ended: bool) -> None:
        """Run the updates that are due."""

    def act_in_training(self, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        """`act`, with whatever holds for every variant of it."""
        chosen = self.act(obs)
        if not (isinstance(chosen, tuple) and len(chosen) == 2):
            raise ValueError("act has to return two things: the actions, and max Q or None.")
        return chosen

    def cut_episodes(self) -> None:
        """The envs have been reset in the middle of their episodes."""
        if hasattr(self.buffer, "cut_episodes"):
            self.buffer.cut_episodes()

    def scaled_reward(self, reward: Tensor) -> Tensor:
        return self.reward_scaler(reward) if self.reward_scaler else reward

    def value_unit(self) -> Tensor | float:
        """What a value of 1 is worth in the rewards that the agent is given."""
        return self.reward_scaler.unit() if self.reward_scaler else 1.0

    def shaped_reward(self, step: Transition) -> Tensor:
        """The reward to learn from. Evaluation calls this too, so it must change nothing."""
        return step.reward

    def ends_return(self, step: Transition) -> Tensor:
        """Where the running sum behind `normalise_rewards` starts again."""
        return step.end

    def observe(self, step: Transition) -> None:
        with torch.no_grad():
            step = step.replace(reward=self.shaped_reward(step))
            if self.reward_scaler:
                self.reward_scaler.update(step.reward, self.ends_return(step))
            self.remember(step)
        self.step.add_(self.spec.num_envs)
        if isinstance(self.normalise, OBSERVATION_NORMALISERS):
            self.normalise.update(step.obs)

    def masked(self, scores: Tensor, obs: Tensor) -> Tensor:
        """(rows, actions), with -1e30 for each action that the env's mask forbids at `obs`."""
        return Mask(self.spec)(scores, obs)

    def allowed(self, obs: Tensor) -> Tensor:
        """(rows, actions): whether each may be taken at `obs`."""
        if self.spec.masked:
            return Mask(self.spec).allowed(obs)
        return torch.ones(obs.shape[0], self.spec.n_actions, dtype=torch.bool, device=obs.device)

    def times_due(self, step: int, every: int) -> int:
        """How many multiples of `every` the envs passed in their last step."""
        return step // every - (step - self.spec.num_envs) // every

    def schedule(self, start: float, end: float, steps: int) -> Tensor | float:
        """A straight line from `start` to `end` over the first `steps` env steps."""
        return start + (end - start) * (self.step / steps).clamp(max=1) if steps else end

    def adam(self, network: nn.Module, lr: float) -> Adam:
        s = self.settings
        decaying = partial(self.schedule, lr, lr * _FINAL_LR_SHARE, s.lr_decay_steps)
        return Adam(network, decaying if s.lr_decay_steps else lr, s.max_grad_norm, s.adam_eps)

    def network(self, outputs: int) -> nn.Module:
        """The run's torso, from observations to so many outputs."""
        features = self.builder.features(self.spec.obs_shape)
        return nn.Sequential(features, self.builder.linear(features.size, outputs))

    @contextmanager
    def acting(
        self, carry: dict[str, Tensor] | None = None, mask: Tensor | None = None
    ) -> Iterator[dict[str, Tensor]]:
        """The networks are in evaluation mode, and the carry and the mask are the ones given."""
        networks = [value for value in vars(self).values() if isinstance(value, nn.Module)]
        before = self.carry, self.action_mask
        if carry is not None:
            self.carry, self.action_mask = carry, mask
        try:
            with evaluating(networks):
                yield self.carry
        finally:
            self.carry, self.action_mask = before
