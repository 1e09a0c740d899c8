"""Experience replay with n-step returns."""

import torch
from torch import Tensor

from rlexp.buffers.observations import store_for
from rlexp.buffers.storage import check_fits, make_room, room_for_masks
from rlexp.core.randomness import Random
from rlexp.core.spec import Spec
from rlexp.core.transition import BASIC, Transition, from_columns


class Replay:
    """A ring of the latest transitions. An env's next step lies `num_envs` slots further on."""

    only_learns = True

    def __init__(self, spec: Spec, capacity: int, n_step: int = 1) -> None:
        self.envs, self.n_step = spec.num_envs, n_step
        self.size = -(-capacity // self.envs) * self.envs
        store = store_for(spec)
        rest = 4 * spec.action_size + 2 * sum(spec.choices) * spec.masked + 17
        self.bytes = self.size * (store.bytes_per_step(spec) + rest)
        check_fits(self.bytes, "algo.buffer_size")
        self.observations = store(spec, self.size)
        self.action = spec.zero_actions(self.size)
        self.reward = torch.zeros(self.size)
        self.discount = torch.zeros(self.size)
        self.end = torch.ones(self.size, dtype=torch.bool)  # so the first step starts an episode
        self.extras = room_for_masks(spec, self.size)
        self.added = torch.tensor(0)

    def _slots(self, steps_ago: int) -> Tensor:
        envs = torch.arange(self.envs, device=self.added.device)
        return (self.added - steps_ago * self.envs) % self.size + envs

    def add(self, step: Transition) -> Tensor:
        """Store one step of every env, and return the slots."""
        slots = self._slots(0)
        self.observations.add(slots, step, starting=self.end[self.newest()])
        self.action[slots] = step.action
        self.reward[slots] = step.reward
        self.discount[slots] = step.discount
        self.end[slots] = step.end
        make_room(self.extras, step.extras, self.size)
        for name, column in self.extras.items():
            column[slots] = getattr(step, name).detach()
        self.added.add_(self.envs)
        return slots

    def newest(self) -> Tensor:
        return self._slots(1)

    def cut_episodes(self) -> None:
        self.end[self.newest()] = True

    def draw(self, random: Random, count: int) -> Tensor:
        return random.integers(self.added.clamp(max=self.size), count)

    def __getitem__(self, slots: Tensor) -> Transition:
        """Up to n steps folded into one, stopping at an episode's end and at the newest step."""
        reward, discount, last = self.reward[slots], self.discount[slots], slots
        for _ in range(self.n_step - 1):
            goes_on = ~self.end[last] & ((self.added - 1 - last) % self.size >= self.envs)
            last = torch.where(goes_on, (last + self.envs) % self.size, last)
            reward = torch.where(goes_on, reward + discount * self.reward[last], reward)
            discount = torch.where(goes_on, discount * self.discount[last], discount)
        obs, next_obs = self.observations.obs(slots), self.observations.next_obs(last)
        extras = {
            name: column[last if name.startswith("next_") else slots]
            for name, column in self.extras.items()
        }
        basic = obs, self.action[slots], reward, next_obs, discount, self.end[last]
        return from_columns(dict(zip(BASIC, basic, strict=True)) | extras)
