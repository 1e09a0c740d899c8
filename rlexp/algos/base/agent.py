"""What the training loop asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from rlexp.algos.base.diagnostics import Diagnostics
from rlexp.capture import Executor
from rlexp.core.randomness import Random, derive_seed
from rlexp.core.settings import Count, Needs, Positive, Settings, Share
from rlexp.core.spec import Spec, Transition
from rlexp.networks.builder import Builder
from rlexp.networks.normalise import Normaliser
from rlexp.networks.weights import Adam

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
    normalise_observations: Annotated[
        bool, Needs("vector observations", lambda _, spec: not spec.image)
    ] = False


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


class Agent(ABC):
    """All state that changes lives in tensors and modules, updated in place. That is what lets
    methods be captured, and what a checkpoint saves."""

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    logged: ClassVar[tuple[str, ...]] = ()  # the columns of train.csv
    has_q = False  # whether `act` reports max Q
    has_critic = True
    has_bonus = False
    critic_is_greedy = True  # whether the critic describes the `greedy` policy

    buffer: Any
    reuse: float  # how many samples are learned from for each env step

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.spec, self.seed = settings, context.spec, context.seed
        self.executor = context.executor
        self.random = Random(derive_seed(context.seed, "agent"))
        self.step = torch.tensor(0)  # env steps so far
        self.log = Diagnostics(self.logged, self.step)
        self.normalise: nn.Module = nn.Identity()
        if settings.normalise_observations:
            self.normalise = Normaliser(self.spec.obs_shape)

    def __setattr__(self, name: str, value: Any) -> None:
        if "executor" in vars(self) and value is not getattr(self, name, None):
            self.executor.python_changed(name)  # it ignores what happens before the first call
        super().__setattr__(name, value)

    @abstractmethod
    def act(self, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Exploring actions, and max Q if there is a Q function."""

    @abstractmethod
    def greedy(self, obs: Tensor) -> Tensor:
        """The best actions as far as the agent knows."""

    @abstractmethod
    def assess(self, obs: Tensor, random: Random) -> Assessment: ...

    @abstractmethod
    def remember(self, step: Transition) -> None: ...

    @abstractmethod
    def steps_until_learning(self) -> int:
        """How often the envs may step before `learn` has to be called."""

    @abstractmethod
    def learn(self, step: int, episode_ended: bool) -> None:
        """Run the updates that are due."""

    def learning_reward(self, reward: Tensor) -> Tensor:
        return reward

    def observe(self, step: Transition) -> None:
        self.remember(step)
        self.step.add_(self.spec.num_envs)
        if isinstance(self.normalise, Normaliser):
            self.normalise.update(step.next_obs)

    def schedule(self, start: float, end: float, steps: int) -> Tensor | float:
        """A straight line from `start` to `end` over the first `steps` env steps."""
        return start + (end - start) * (self.step / steps).clamp(max=1) if steps else end

    def adam(self, network: nn.Module, lr: float) -> Adam:
        decay_steps = self.settings.lr_decay_steps
        return Adam(
            network,
            lambda: self.schedule(lr, lr * _FINAL_LR_SHARE, decay_steps) if decay_steps else lr,
            self.settings.max_grad_norm,
            self.settings.adam_eps,
        )

    def networks(self) -> dict[str, nn.Module]:
        """All that acting and assessing need."""
        return {name: value for name, value in vars(self).items() if isinstance(value, nn.Module)}

    @contextmanager
    def acting(self) -> Iterator[None]:
        """No gradients, no dropout, and no change to batch-norm statistics."""
        training = [m for net in self.networks().values() for m in net.modules() if m.training]
        try:
            for module in training:
                vars(module)["training"] = False  # far quicker than Module.eval()
            with torch.no_grad():
                yield
        finally:
            for module in training:
                vars(module)["training"] = True
