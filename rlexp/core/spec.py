"""What an agent knows about its env."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from rlexp.core.pictures import Layout, Picture
from rlexp.errors import UserError

MAX_ACTIONS = 100_000


@dataclass(frozen=True)
class Spec:
    """Observations are vectors or channel-first images. An action is one integer, or a vector
    whose range -1 to 1 stands for the env's bounds."""

    obs_shape: tuple[int, ...]
    obs_dtype: torch.dtype = torch.float32
    choices: tuple[int, ...] = ()  # options per dimension of a discrete action
    action_size: int = 0  # dimensions of a continuous action
    bounded: bool = True
    num_envs: int = 1
    frame_stack: int = 1
    max_episode_steps: int | None = None
    flags: tuple[bool, ...] = ()  # for each feature of a vector: whether it is only ever 0 or 1
    one_hot: bool = False  # whether an observation is just one of some states
    pictures: tuple[Picture, ...] = ()  # the images that lie within a vector
    masked: bool = False  # whether steps have a `mask`: a flag for each of `sum(choices)` options

    @property
    def discrete(self) -> bool:
        return bool(self.choices)

    @property
    def image(self) -> bool:
        return len(self.obs_shape) == 3

    @property
    def layout(self) -> Layout:
        return Layout(self.pictures, self.obs_shape[0], self.frame_stack)

    @property
    def n_actions(self) -> int:
        """The number of discrete actions, for a network with an output for each."""
        count = math.prod(self.choices)
        if count > MAX_ACTIONS:
            raise UserError(
                f"{len(self.choices)} action dimensions make {count:,} actions, over the limit of "
                f"{MAX_ACTIONS:,}. Lower env.n_actions, or use algo=ppo."
            )
        return count

    def require_discrete(self, algo: str) -> None:
        if not self.discrete:
            raise UserError(
                f"{algo} needs discrete actions, and this env's are continuous. "
                "Set env.n_actions=11, or use algo=sac."
            )

    def require_continuous(self, algo: str) -> None:
        if self.discrete:
            raise UserError(
                f"{algo} needs continuous actions, and these are discrete. Use algo=dqn "
                "or algo=sac, or a continuous env without env.n_actions."
            )

    def require_bounded(self, algo: str) -> None:
        if not self.bounded:
            raise UserError(
                f"{algo} needs bounded actions, and this env's are not. Use algo=ppo, or give the "
                "env's action space finite bounds."
            )

    def zero_actions(self, count: int) -> Tensor:
        if self.discrete:
            return torch.zeros(count, dtype=torch.int64)
        return torch.zeros(count, self.action_size)
