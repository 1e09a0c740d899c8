"""The base class of an env that is written in torch, for a whole batch."""

from abc import ABC, abstractmethod
from typing import Any

from gymnasium.spaces import Space
from torch import Tensor


class TensorEnv(ABC):
    """Its methods are functions of a state: a tensor, or a dict of tensors, with a row for each
    env. rlexp keeps that state, counts the steps and starts new episodes. See docs/tensor-envs.md.
    """

    observation_space: Space
    action_space: Space
    max_episode_steps: int | None = None

    @abstractmethod
    def reset(self, count: int) -> Any:
        """The first state of `count` new episodes."""

    @abstractmethod
    def step(self, state: Any, action: Tensor) -> tuple[Any, ...]:
        """The next state, the reward and `terminated`. `truncated` may follow."""

    def observe(self, state: Any) -> Any:
        """What the agent sees."""
        return state

    def action_masks(self, state: Any) -> Tensor | None:
        """True where an action is allowed."""
        return None

    def render(self, state: Any) -> Any:
        """For a video: the picture of the first env, as bytes of shape (height, width, 3)."""
        return None
