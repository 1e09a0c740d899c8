"""Keeps the state of a batch of tensor envs, and refuses what would be broadcast or cut."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rlexp.capture import drawing_from
from rlexp.core.randomness import Random
from rlexp.envs.masks import mask_part
from rlexp.envs.tensor_env import TensorEnv


class Simulation:
    out_of_users_reach = True  # so capture needn't watch it

    def __init__(self, env: TensorEnv, count: int) -> None:
        self.env, self.count, self.random = env, count, Random(0)
        with drawing_from(self.random):
            first = env.reset(count)
        self.is_dict = isinstance(first, Mapping)
        self.state = {
            name: part.detach().clone(memory_format=torch.contiguous_format)
            for name, part in self._parts(first, "reset").items()
        }

    def given(self) -> Any:
        """A copy of the state, as the env knows it: its code may change that in place."""
        copies = {name: part.clone() for name, part in self.state.items()}
        return copies if self.is_dict else copies["state"]

    @torch.no_grad()
    def reset(self, which: Tensor) -> None:
        with drawing_from(self.random):
            first = self._like_state(self.env.reset(self.count), "reset")
        for name, part in self.state.items():
            part.copy_(torch.where(which.view(-1, *[1] * (part.ndim - 1)), first[name], part))

    @torch.no_grad()
    def step(self, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The reward, `terminated` and `truncated`."""
        with drawing_from(self.random):
            result = self.env.step(self.given(), action)
        if not (isinstance(result, tuple | list) and len(result) in (3, 4)):
            raise ValueError("step has to return the next state, the reward and terminated")
        if isinstance(result[-1], dict):
            raise ValueError("step returns no info. Return the state, the reward and terminated")
        following, reward, terminated, truncated, *_ = (*result, False)
        for name, part in self._like_state(following, "step").items():
            self.state[name].copy_(part)
        return (
            self._column(reward, "the reward", torch.float64),
            self._column(terminated, "terminated", torch.bool),
            self._column(truncated, "truncated", torch.bool),
        )

    @torch.no_grad()
    def observe(self) -> tuple[Any, Tensor | None]:
        """The observations, and the action masks if there are any."""
        with drawing_from(self.random):
            obs, mask = self.env.observe(self.given()), self.env.action_masks(self.given())
        if mask is None and isinstance(obs, Mapping) and (name := mask_part(obs)):
            mask = obs[name]
        return obs, mask

    def rows(self, value: Any, name: str, shape: tuple[int, ...]) -> Tensor:
        """Axes of length 1 may be missing or spare: that can mean only one thing."""
        wanted = (self.count, *shape)
        is_tensor = isinstance(value, Tensor) and value.shape[:1] == (self.count,)
        if not is_tensor or _squeezed(value.shape) != _squeezed(wanted):
            is_reduced = isinstance(value, Tensor) and not value.ndim
            raise ValueError(
                f"{name} has to be a tensor of shape {wanted}, with a row for each env, and "
                f"{_brief(value)} came" + ". Reduce over dim=1, as in x.sum(1)" * is_reduced
            )
        return value.reshape(wanted)

    def _column(self, value: Any, name: str, dtype: torch.dtype) -> Tensor:
        if isinstance(value, bool | int | float):
            value = torch.full(
                (self.count,), value, dtype=None if isinstance(value, int) else torch.float64
            )
        column = self.rows(value, name, ())
        if dtype == torch.bool and column.dtype != dtype:
            raise ValueError(
                f"{name} has to hold bools, and {_brief(value)} came. The order is: state, reward, "
                "terminated"
            )
        return column.to(dtype)

    def _parts(self, state: Any, method: str) -> dict[str, Tensor]:
        parts = dict(state) if isinstance(state, Mapping) else {"state": state}
        for name, part in parts.items():
            if not isinstance(part, Tensor) or part.shape[:1] != (self.count,):
                raise ValueError(
                    "a state has to be a tensor, or a dict of tensors, with a row for each env. "
                    f"For {self.count} envs, {method} gave {_brief(part)} as {name!r}"
                )
        return parts

    def _like_state(self, state: Any, method: str) -> dict[str, Tensor]:
        if (parts := self._parts(state, method)).keys() != self.state.keys():
            raise ValueError(f"reset's state has {[*self.state]}, but {method}'s has {[*parts]}")
        for name, part in parts.items():
            kept = self.state[name]
            loses_digits = torch.promote_types(part.dtype, kept.dtype) != kept.dtype
            if part.shape != kept.shape or loses_digits:
                raise ValueError(
                    f"{name!r} is {_brief(kept)} from reset, but {_brief(part)} from {method}. "
                    "Give it one shape and one dtype, as with .float() or .double()"
                )
        return parts


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]


def _brief(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')} of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}"
