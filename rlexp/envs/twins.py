"""The steps of CartPole and Pendulum in torch, so that they are captured along with the agent.

Gymnasium's own env still does each reset and supplies each physical constant.
"""

import math
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from rlexp.core.state import Snapshot
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.settings import EnvSettings


class Twin(GymEnvs):
    capturable = True
    state_size: int

    def __init__(self, settings: EnvSettings, count: int, seed: int) -> None:
        super().__init__(settings, count, seed)
        self.state = torch.zeros(count, self.state_size, dtype=torch.float64)
        self.arrays.state = self.state.numpy()

    def _start(self, index: int, episode: int) -> None:
        super()._start(index, episode)
        original: Any = self.members[index].unwrapped
        self.arrays.state[index] = original.state

    def restore(self, saved: list[Snapshot]) -> None:
        return None  # the tensors are all there is

    def step(self) -> None:
        self.move(self.members[0].unwrapped, self.command[:, 0])

    @abstractmethod
    def move(self, original: Any, command: Tensor) -> None: ...


class CartPole(Twin):
    state_size = 4

    def move(self, original: Any, command: Tensor) -> None:
        x, speed, angle, spin = self.state.unbind(1)
        sin, cos = angle.sin(), angle.cos()
        mass, moment, dt = original.total_mass, original.polemass_length, original.tau
        push = ((2 * command - 1) * original.force_mag + moment * spin**2 * sin) / mass
        inertia = original.length * (4 / 3 - original.masspole * cos**2 / mass)
        spin_rate = (original.gravity * sin - cos * push) / inertia
        speed_rate = push - moment * spin_rate * cos / mass
        self.state.add_(dt * torch.stack([speed, speed_rate, spin, spin_rate], 1))
        fallen = angle.abs() > original.theta_threshold_radians
        self.terminated.copy_(fallen | (x.abs() > original.x_threshold))
        self.raw[0].copy_(self.state)
        self.reward.fill_(1.0)


class Pendulum(Twin):
    state_size = 2

    def move(self, original: Any, command: Tensor) -> None:
        angle, spin = self.state.unbind(1)
        torque, length = command.float(), original.l
        from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
        self.reward.copy_(-(from_upright**2 + 0.1 * spin**2 + 0.001 * torque**2))
        gravity = 3 * original.g / (2 * length) * angle.sin()
        spin.add_((gravity + 3 / (original.m * length**2) * torque) * original.dt)
        spin.clamp_(-original.max_speed, original.max_speed)
        angle.add_(spin * original.dt)
        self.raw[0].copy_(torch.stack([angle.cos(), angle.sin(), spin], 1))


_TWINS: dict[str, type[Twin]] = {"CartPole-v1": CartPole, "Pendulum-v1": Pendulum}


def has_twin(settings: EnvSettings) -> bool:
    return settings.id in _TWINS and not settings.kwargs and not settings.wrappers


def make_envs(settings: EnvSettings, count: int, seed: int) -> GymEnvs:
    kind = _TWINS[settings.id] if settings.twin and has_twin(settings) else GymEnvs
    return kind(settings, count, seed)
