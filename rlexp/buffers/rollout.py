"""The latest steps of an on-policy agent."""

import math

import torch

from rlexp.buffers.storage import check_fits, make_room, room_for_masks
from rlexp.core.situation import Sequences
from rlexp.core.spec import Spec
from rlexp.core.transition import Transition


class Rollout:
    """Up to `length` steps of every env, flat: row t * num_envs + e is step t of env e."""

    only_learns = True

    def __init__(self, spec: Spec, length: int, sequence_length: int | None = None) -> None:
        self.sequences = Sequences(sequence_length, spec.num_envs) if sequence_length else None
        self.envs, self.size = spec.num_envs, length * spec.num_envs
        self.bytes = self.size * (2 * math.prod(spec.obs_shape) * spec.obs_dtype.itemsize + 64)
        check_fits(self.bytes, "algo.rollout_steps")
        self.steps = Transition(
            obs=torch.zeros(self.size, *spec.obs_shape, dtype=spec.obs_dtype),
            action=spec.zero_actions(self.size),
            reward=torch.zeros(self.size),
            next_obs=torch.zeros(self.size, *spec.obs_shape, dtype=spec.obs_dtype),
            discount=torch.zeros(self.size),
            end=torch.zeros(self.size, dtype=torch.bool),
            extras=room_for_masks(spec, self.size),
        )
        self.count = torch.tensor(0)

    def add(self, step: Transition) -> None:
        self.write(self.count + torch.arange(self.envs, device=self.count.device), step.columns())
        self.count.add_(self.envs)

    def write(self, rows: torch.Tensor | slice, columns: dict[str, torch.Tensor]) -> None:
        make_room(self.steps.extras, columns, self.size)
        for name, values in columns.items():
            getattr(self.steps, name)[rows] = values.detach()

    def cut_episodes(self) -> None:
        count = int(self.count)
        self.steps.end[max(count - self.envs, 0) : count] = True

    def first(self, size: int, padded: bool = False) -> Transition:
        """The first `size` rows. If `padded`, those from `count` on are marked as padding."""
        real = torch.arange(size, device=self.count.device) < self.count if padded else None
        return self.steps.rows(slice(size), real, self.sequences)
