"""Envs as people write them. In most, chance scores 10 and the best policy 20."""

import itertools
import os

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Sign(gym.Env):
    """Twenty times, action 1 pays if the cue is positive, and action 0 if it isn't."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def show(self):
        return np.array([self.cue, 0.5], np.float32)

    def next_cue(self):
        self.cue = self.np_random.uniform(-1, 1)
        return self.show()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.next_cue(), {}

    def step(self, action):
        reward = float(action == (self.cue > 0))
        self.time += 1
        return self.next_cue(), reward, self.time == 20, False, {}


def showing(space, show):
    return type("Showing", (Sign,), {"observation_space": space, "show": show})


def returning(change):
    return type("Returning", (Sign,), {"step": lambda self, a: change(*Sign.step(self, a))})


BYTES, FLOATS = spaces.Box(0, 255, (8, 12, 3), np.uint8), spaces.Box(-np.inf, np.inf, (2,), float)
FourValues = returning(lambda obs, reward, done, _, info: (obs, reward, done, info))
TwoRewards = returning(lambda obs, reward, *rest: (obs, np.array([reward, 1]), *rest))
NoReward = returning(lambda obs, _, *rest: (obs, None, *rest))
InfoTooEarly = returning(lambda obs, reward, done, cut, _: (obs, reward, done, {"a": 1}, cut))
TooLong = showing(Sign.observation_space, lambda _: np.zeros(7, np.float32))
OneNumber = showing(Sign.observation_space, lambda self: self.cue)
Swapped = showing(BYTES, lambda _: np.zeros((12, 8, 3), np.uint8))
Fractions = showing(BYTES, lambda _: np.full(BYTES.shape, 0.9))
Overflowing = showing(BYTES, lambda _: np.full(BYTES.shape, 300))
Flags = showing(spaces.Discrete(6), lambda _: np.array([1, 0, 0, 1, 0, 0]))
Negative = showing(spaces.Discrete(6), lambda _: -1)
MissingPart = showing(spaces.Dict(a=FLOATS, b=FLOATS), lambda _: {"a": np.zeros(2)})
Sloppy = showing(Sign.observation_space, lambda self: [[1.01 * self.cue], [0.5]])
LateMisfit = showing(FLOATS, lambda self: np.zeros(1 if 0 < self.cue < 0.01 else 2))
Gap = showing(FLOATS, lambda self: np.array([0, np.nan if 0 < self.cue < 0.01 else 0]))
Balance = showing(FLOATS, lambda self: np.array([self.cue, self.np_random.normal(1e6, 1e4)]))
Tiny = showing(FLOATS, lambda self: 1e-6 * Sign.show(self))
Timestamp = showing(FLOATS, lambda self: 1e9 + Sign.show(self).astype(float))
Gps = showing(FLOATS, lambda self: 48.137 + 1e-6 * Sign.show(self).astype(float))
Millions = returning(lambda obs, reward, *rest: (obs, 1e6 * reward, *rest))
Millionths = returning(lambda obs, reward, *rest: (obs, 1e-6 * reward, *rest))
Endless = returning(lambda obs, reward, *_: (obs, reward, False, False, {}))


class Words(spaces.Space):
    def __init__(self):
        super().__init__(dtype=str)


WithText = showing(
    spaces.Dict(cue=FLOATS, mission=Words()), lambda self: {"cue": Sign.show(self), "mission": "go"}
)


class Codes(Sign):
    observation_space = spaces.Box(0, 255, (5, 5, 1), np.uint8)

    def show(self):
        grid = np.ones((5, 5, 1), np.uint8)
        grid[2, 2] += self.cue > 0
        return grid


class Guarded(Gap):
    action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        assert np.isfinite(action).all()
        return super().step(0)


class NoSeed(Sign):
    def reset(self):
        return super().reset()


class NoInfo(Sign):
    def reset(self, **kwargs):
        return super().reset(**kwargs)[0]


class Raising(Sign):
    def step(self, action):
        return 1 / 0


class Bandit(Sign):
    """One step, which ends on a constant. The best return is 300."""

    def show(self):
        return super().show() + 2

    def step(self, action):
        return np.zeros(2, np.float32), 200 + 100 * super().step(action)[1], True, False, {}


class Series(Endless):
    """Its data ends at its time limit."""

    def next_cue(self):
        self.cue = np.sin(1.7 * np.arange(31))[self.time]
        return self.show()


class Locked(Sign):
    is_busy = False

    def __init__(self):
        if Locked.is_busy:
            raise RuntimeError("the simulator is in use")
        Locked.is_busy = True

    def close(self):
        Locked.is_busy = False


class OneWorld(Sign):
    world = {}
    time = property(lambda self: self.world["time"], lambda self, t: self.world.update(time=t))


class GlobalDice(Sign):
    def next_cue(self):
        self.cue = np.random.uniform(-1, 1)  # noqa: NPY002
        return self.show()


class Chatty(Sign):
    def __init__(self):
        print("ready")
        os.write(1, b"ready, says the C library\n")


class Curriculum(Sign):
    """Its episodes get longer."""

    level = 0

    def reset(self, **kwargs):
        self.level += 1
        return super().reset(**kwargs)

    def step(self, action):
        obs, reward, _, *rest = super().step(action)
        return obs, reward, self.time == 3 + self.level, *rest


class WalksForward(Sign):
    """Each episode is the next day of its data, and pays that day's number."""

    day = 0

    def reset(self, **kwargs):
        self.day += 1
        return super().reset(**kwargs)

    def step(self, action):
        obs, _, done, *rest = super().step(action)
        return obs, float(self.day * done), done, *rest


class Rewinds(WalksForward):
    def reset(self, *, seed=None, options=None):
        self.day = 0 if seed is not None else self.day
        return super().reset(seed=seed)

    def show(self):
        return np.full(2, self.day, np.float32)


class WithAHandle(Sign):
    """Only the process that made it may use its handle."""

    handles = itertools.count()
    transient = ("handles", "live")

    def __init__(self):
        self.handle = self.live = next(self.handles) + os.getpid()

    def step(self, action):
        assert self.handle == self.live and action.item() in (0, 1)
        return super().step(action)


class BuiltAtRandom(Sign):
    """It resets itself as it is built, unseeded, and keeps a layout from then on."""

    def __init__(self):
        self.reset()
        self.layout = self.np_random.normal(size=2)

    def show(self):
        return super().show() + getattr(self, "layout", 0)


class Unsaveable(Sign):
    def __init__(self):
        self.levels = iter(range(10**6))

    def reset(self, **kwargs):
        next(self.levels)
        return super().reset(**kwargs)


class Repeat(gym.Wrapper):
    def step(self, action):
        for _ in range(4):
            result = self.env.step(action)
            if result[2] or result[3]:
                break
        return result


gym.register("Series-v0", Series, max_episode_steps=30)
