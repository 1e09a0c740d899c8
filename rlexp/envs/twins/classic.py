"""The five classic-control tasks. A state has the original's columns, in float64 as there."""

import math

import torch
from torch import Tensor

from rlexp.envs.twins.base import Twin

Step = tuple[Tensor, Tensor | float, Tensor | bool]


def _uniform(count: int, columns: int, half_width: float) -> Tensor:
    return (2 * torch.rand(count, columns).double() - 1) * half_width


def _wrapped(angle: Tensor) -> Tensor:
    """Between -π and π."""
    return angle - 2 * math.pi * (angle / (2 * math.pi) + 0.5).floor()


class CartPole(Twin):
    keywords = ("sutton_barto_reward",)

    def reset(self, count: int) -> Tensor:
        return _uniform(count, 4, 0.05)

    def step(self, state: Tensor, action: Tensor) -> Step:
        env, (_, speed, angle, spin) = self.original, state.unbind(1)
        sin, cos, mass, moment = angle.sin(), angle.cos(), env.total_mass, env.polemass_length
        push = ((2 * action.double() - 1) * env.force_mag + moment * spin**2 * sin) / mass
        inertia = env.length * (4 / 3 - env.masspole * cos**2 / mass)
        spin_rate = (env.gravity * sin - cos * push) / inertia
        speed_rate = push - moment * spin_rate * cos / mass
        state = state + env.tau * torch.stack([speed, speed_rate, spin, spin_rate], 1)
        has_fallen = state[:, 2].abs() > env.theta_threshold_radians
        has_failed = has_fallen | (state[:, 0].abs() > env.x_threshold)
        return state, 0 - has_failed.double() if env._sutton_barto_reward else 1.0, has_failed


class Pendulum(Twin):
    keywords = ("g",)

    def reset(self, count: int) -> Tensor:
        return torch.cat([_uniform(count, 1, math.pi), _uniform(count, 1, 1)], 1)

    def step(self, state: Tensor, action: Tensor) -> Step:
        env, (angle, spin), torque = self.original, state.unbind(1), action[:, 0]
        cost = _wrapped(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin_rate = 3 * env.g / (2 * env.l) * angle.sin() + 3 / (env.m * env.l**2) * torque
        spin = (spin + spin_rate * env.dt).clamp(-env.max_speed, env.max_speed)
        return torch.stack([angle + spin * env.dt, spin], 1), -cost, False

    def observe(self, state: Tensor) -> Tensor:
        angle, spin = _wrapped(state[:, 0]).float(), state[:, 1].float()
        return torch.stack([angle.cos(), angle.sin(), spin], 1)


class MountainCar(Twin):
    keywords = ("goal_velocity",)

    def reset(self, count: int) -> Tensor:
        position = _uniform(count, 1, 0.1) - 0.5
        return torch.cat([position, torch.zeros_like(position)], 1)

    def step(self, state: Tensor, action: Tensor) -> Step:
        state, has_arrived = self.drive(state, (action.double() - 1) * self.original.force)
        return state, -1.0, has_arrived

    def drive(self, state: Tensor, push: Tensor) -> tuple[Tensor, Tensor]:
        env, (position, speed) = self.original, state.unbind(1)
        speed = (speed + push - 0.0025 * (3 * position).cos()).clamp(-env.max_speed, env.max_speed)
        position = (position + speed).clamp(env.min_position, env.max_position)
        speed = torch.where(position == env.min_position, speed.clamp(min=0), speed)  # the wall
        has_arrived = (position >= env.goal_position) & (speed >= env.goal_velocity)
        return torch.stack([position, speed], 1), has_arrived


class ContinuousCar(MountainCar):
    def step(self, state: Tensor, action: Tensor) -> Step:
        force = action[:, 0].double()
        state, has_arrived = self.drive(state, force * self.original.power)
        return state, 100 * has_arrived - 0.1 * force**2, has_arrived


class Acrobot(Twin):
    """Two links, with a motor between them (Sutton and Barto, 1998, figure 11.6)."""

    def reset(self, count: int) -> Tensor:
        return _uniform(count, 4, 0.1)

    def step(self, state: Tensor, action: Tensor) -> Step:
        env, torque, now = self.original, action.double() - 1, state.T
        first = self.rates(now, torque)  # one Runge-Kutta step of the fourth order
        second = self.rates(now + env.dt / 2 * first, torque)
        third = self.rates(now + env.dt / 2 * second, torque)
        fourth = self.rates(now + env.dt * third, torque)
        top, elbow, *spins = now + env.dt / 6 * (first + 2 * second + 2 * third + fourth)
        limits = (env.MAX_VEL_1, env.MAX_VEL_2)
        spins = [spin.clamp(-limit, limit) for spin, limit in zip(spins, limits, strict=True)]
        is_up = -top.cos() - (top + elbow).cos() > 1
        return torch.stack([_wrapped(top), _wrapped(elbow), *spins], 1), is_up.double() - 1, is_up

    def rates(self, state: Tensor, torque: Tensor) -> Tensor:
        env, (top, elbow, top_spin, elbow_spin) = self.original, state
        upper, lower, length = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_LENGTH_1
        upper_arm, lower_arm = env.LINK_COM_POS_1, env.LINK_COM_POS_2  # to the centres of mass
        own = lower * lower_arm**2 + env.LINK_MOI  # the lower link's inertia about the elbow
        lever = lower * length * lower_arm
        coupled, swing = own + lever * elbow.cos(), lever * elbow.sin()
        whole = upper * upper_arm**2 + env.LINK_MOI + lower * length**2 + 2 * coupled - own
        lower_weight = 9.8 * lower * lower_arm * (top + elbow).sin()
        weight = 9.8 * (upper * upper_arm + lower * length) * top.sin() + lower_weight
        load = weight - swing * elbow_spin * (elbow_spin + 2 * top_spin)
        drive = torque + coupled / whole * load - swing * top_spin**2 - lower_weight
        elbow_rate = drive / (own - coupled**2 / whole)
        top_rate = -(coupled * elbow_rate + load) / whole
        return torch.stack([top_spin, elbow_spin, top_rate, elbow_rate])

    def observe(self, state: Tensor) -> Tensor:
        (top, elbow), spins = state[:, :2].float().unbind(1), state[:, 2:].float().unbind(1)
        return torch.stack([top.cos(), top.sin(), elbow.cos(), elbow.sin(), *spins], 1)
