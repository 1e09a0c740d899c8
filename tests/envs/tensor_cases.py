"""Tensor envs as users write them, rightly and wrongly."""

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from rlexp.envs import TensorEnv


class Countdown(TensorEnv):
    """Lasts 1 to 4 steps, and pays what is left of it: 1, 3, 6 or 10 in all."""

    observation_space, action_space = Discrete(5), Discrete(2)

    def reset(self, count):
        return torch.randint(1, 5, (count,))

    def step(self, state, action):
        reward = state.clone()
        state -= 1
        return state, reward, state == 0

    def render(self, state):
        return torch.full((8, 8, 3), 50 * int(state[0]), dtype=torch.uint8)


class Horizon(Countdown):
    def __init__(self, horizon=2):
        self.max_episode_steps = horizon


class Slots(TensorEnv):
    observation_space, action_space = Dict(action_mask=MultiBinary(4)), Discrete(4)

    def reset(self, count):
        return {"action_mask": torch.ones(count, 4, dtype=torch.bool)}

    def step(self, state, action):
        chosen = action[:, None] == torch.arange(4)
        free = state["action_mask"] & ~chosen
        return {"action_mask": free}, (state["action_mask"] & chosen).sum(1), ~free.any(1)


class Drift(TensorEnv):
    observation_space, action_space = Box(-9, 9, (1,)), Box(0, 4, (1,))
    max_episode_steps = 10

    def __init__(self):
        self.goal = torch.rand(())

    def reset(self, count):
        return torch.randn(count, 1)

    def step(self, state, action):
        state = state + action - 2 + 0.1 * torch.randn_like(state)
        return state, -(state - self.goal).abs(), False


class WithNumPy(Countdown):
    def reset(self, count):
        return torch.from_numpy(np.random.randint(1, 5, count))  # noqa: NPY002


class Summed(Drift):
    def step(self, state, action):
        return state + action, state.sum(), False


class Mixed(Drift):
    def step(self, state, action):
        return state + action, (state - state.mean())[:, 0], False


class Broadcast(Drift):
    def step(self, state, action):
        return state + action[:, 0], 1.0, False


class Cut(Countdown):
    def step(self, state, action):
        return state - 0.5, 1.0, state < 1


class Swapped(Countdown):
    def step(self, state, action):
        return state - 1, state == 1, state.float()


class Counts(Countdown):
    episodes = 0

    def reset(self, count):
        self.episodes += 1
        return super().reset(count)


class KeepsATensor(Countdown):
    def __init__(self):
        self.total = torch.zeros(())

    def step(self, state, action):
        self.total += 1
        return super().step(state, action)


class Clock(Drift):
    def reset(self, count):
        self.time = 0
        return super().reset(count)

    def step(self, state, action):
        self.time += 1
        return state, float(self.time), False


class MixedAtTheEnd(Drift):
    def reset(self, count):
        return {"place": torch.zeros(count, 1), "time": torch.zeros(count)}

    def step(self, state, action):
        state = {"place": state["place"] + action, "time": state["time"] + 1}
        return state, torch.where(state["time"] == 10, state["place"].sum(), 0), False

    def observe(self, state):
        return state["place"]


class Rounded(Drift):
    def step(self, state, action):
        return state.double() + 1e-9, 1.0, False


class Seeded(Drift):
    def reset(self, count):
        torch.manual_seed(3)
        return super().reset(count)


class Singular(Countdown):
    def action_mask(self, state):
        return torch.tensor([True, False]).expand(len(state), 2)


class Branches(Countdown):
    def step(self, state, action):
        return state - 1, 1.0 if action else 0.0, state == 1


class LikeGymnasium(Countdown):
    def step(self, action):
        return 0, 0.0, False, False, {}


class Later(TensorEnv):
    """Goes wrong in its 300th step."""

    observation_space, action_space = Dict(kind=Discrete(2), size=Box(0, 1, ())), Discrete(2)

    def __init__(self, fault):
        self.fault = fault

    def spoilt(self, name, state, value):
        return torch.where((state == 300) & (self.fault == name), value, 0)

    def reset(self, count):
        return torch.zeros(count)

    def step(self, state, action):
        return state + 1, self.spoilt("reward", state + 1, torch.inf), state + 1 == 300

    def observe(self, state):
        return {
            "kind": self.spoilt("kind", state, 2),
            "size": self.spoilt("size", state, torch.nan),
        }
