"""One copy of a tensor env, as a Gymnasium env: for wrappers, videos and other libraries."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlexp.core.randomness import globals_restored, seed_globals
from rlexp.envs.simulation import Simulation
from rlexp.envs.tensor_env import TensorEnv
from rlexp.errors import UserError


def construct(kind: type[TensorEnv], **kwargs: Any) -> TensorEnv:
    """What `__init__` draws at random is the same in every copy, so that all share one world."""
    with globals_restored():
        seed_globals(0)
        torch.manual_seed(0)
        return kind(**kwargs)


def _check_methods(kind: type[TensorEnv]) -> None:
    """For habits that come from Gymnasium."""
    for name, wanted in (("reset", ["self", "count"]), ("step", ["self", "state", "action"])):
        parameters = inspect.signature(getattr(kind, name)).parameters
        if len(parameters) < len(wanted) or "seed" in parameters:
            raise UserError(f"{kind.__name__} has to define {name}({', '.join(wanted)}).")
    if hasattr(kind, "action_mask") and kind.action_masks is TensorEnv.action_masks:
        raise UserError(f"{kind.__name__}.action_mask would be ignored. Name it action_masks.")


class AsGymnasium(gym.Env):
    def __init__(self, kind: type[TensorEnv], render_mode: str | None = None, **kwargs: Any):
        _check_methods(kind)
        self.original, self.render_mode = construct(kind, **kwargs), render_mode
        for name in ("observation_space", "action_space"):
            if hasattr(self.original, name):  # the trial reports one that is missing
                setattr(self, name, getattr(self.original, name))
        self.metadata = {"render_modes": ["rgb_array"] * (kind.render is not TensorEnv.render)}
        self.simulation: Simulation

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.simulation = Simulation(self.original, 1)
        self.simulation.random.counter.fill_(int(self.np_random.integers(2**63)))
        self.simulation.reset(torch.tensor([True]))
        return self._shown()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        batch = torch.tensor(np.array([action]))
        result = self.simulation.step(batch if batch.is_floating_point() else batch.long())
        reward, terminated, truncated = (column.item() for column in result)
        obs, info = self._shown()
        return obs, float(reward), bool(terminated), bool(truncated), info

    def _shown(self) -> tuple[Any, dict]:
        obs, mask = self.simulation.observe()
        if isinstance(obs, Mapping) and not isinstance(self.observation_space, gym.spaces.Dict):
            raise ValueError("the observation is a dict. Define observe(state), to make a tensor")
        return _first(obs), {} if mask is None else {"action_mask": _first(mask)}

    def render(self) -> Any:
        return np.asarray(self.original.render(self.simulation.given()))


def _first(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _first(part) for key, part in batch.items()}
    if isinstance(batch, tuple | list):
        return tuple(map(_first, batch))
    if not isinstance(batch, torch.Tensor) or batch.shape[:1] != (1,):
        raise ValueError("an observation or a mask has to be a tensor, with a row for each env")
    return batch[0].numpy().copy()
