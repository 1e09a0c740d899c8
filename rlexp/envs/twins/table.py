"""The toy-text envs, driven by their table: `P[state][action]` lists what may follow."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlexp.envs.twins.base import Twin


def _draw(cumulative: Tensor, count: int) -> Tensor:
    """For each env, the first place at which the sum of the chances passes a uniform number."""
    return (cumulative <= torch.rand(count, 1) * cumulative[..., -1:]).sum(1)


class Table(Twin):
    keywords: tuple[str, ...] = ("is_slippery",)

    def __init__(self, original: Any) -> None:
        super().__init__(original)
        table, self.actions = original.P, int(original.action_space.n)
        rows = [table[s][a] for s in range(len(table)) for a in range(self.actions)]
        longest = max(map(len, rows))
        padded = [[*row, *[(0, *row[-1][1:])] * (longest - len(row))] for row in rows]
        chance, following, reward, ends = torch.from_numpy(np.array(padded, float)).unbind(2)
        self.chances = chance.cumsum(1)
        self.following, self.reward, self.ends = following.long(), reward.clone(), ends.bool()
        first = torch.tensor(original.initial_state_distrib)
        self.starts, self.start_chances = first.nonzero()[:, 0], first[first > 0].cumsum(0)

    def reset(self, count: int) -> Tensor:
        return self.starts[_draw(self.start_chances, count)]

    def step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        row = state * self.actions + action
        outcome = row, _draw(self.chances[row], len(row))
        return self.following[outcome], self.reward[outcome], self.ends[outcome]


class FrozenLake(Table):
    keywords = ("desc", "map_name", "is_slippery", "success_rate", "reward_schedule")


class Taxi(Table):
    keywords = ("is_rainy", "rainy_probability", "fickle_passenger")

    def __init__(self, original: Any) -> None:
        super().__init__(original)
        states = range(original.observation_space.n)
        self.masks = torch.tensor(np.array([*map(original.action_mask, states)], bool))

    @classmethod
    def honours(cls, kwargs: dict[str, Any]) -> bool:
        return super().honours(kwargs) and not kwargs.get("fickle_passenger")  # not in the table

    def action_masks(self, state: Tensor) -> Tensor:
        return self.masks[state]
