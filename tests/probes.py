"""Agents, runs and tiny envs for the tests of learning. No preset applies: each states its own."""

from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
import yaml
from gymnasium import spaces

from rlexp.algos.base.agent import Context
from rlexp.algos.base.memory import connect_memories
from rlexp.algos.base.parts import with_parts
from rlexp.capture import Executor
from rlexp.config.schema import RunConfig, agent_class
from rlexp.core.randomness import globals_restored
from rlexp.core.spec import Spec
from rlexp.core.transition import Transition
from rlexp.networks.builder import Builder, NetworkSettings
from rlexp.networks.torsos import MLP
from rlexp.training.loop import Trainer
from rlexp.training.stopping import Stop

ALGO_FILES = Path(__file__).parents[1] / "conf" / "algo"
DISCRETE = Spec(obs_shape=(2,), choices=(2,))
CONTINUOUS = Spec(obs_shape=(2,), action_size=1)


def algo(name, where_known=(), **settings):
    """conf/algo/NAME.yaml, then those of `where_known` that the algorithm has, then `settings`."""
    own = yaml.safe_load((ALGO_FILES / f"{name}.yaml").read_text())
    own.pop("presets", None)
    parent, *_ = own.pop("defaults", [None])
    own = (algo(parent) if parent else {}) | own | {"name": name}
    known = agent_class(own).Settings.model_fields
    return own | {k: v for k, v in dict(where_known).items() if k in known} | settings


def make_agent(
    name, spec=DISCRETE, hidden=(), seed=0, torso=MLP, native=False, memory=None, **settings
):
    """With no hidden layer and one-hot observations, each network is a table."""
    values = algo(name, **settings)
    kind = agent_class(values)
    settings = kind.Settings(**values)
    torch.manual_seed(seed)
    network = NetworkSettings(hidden=list(hidden), activation="tanh", memory=memory, memory_size=8)
    context = Context(spec, Builder(network, torso), Executor(native=native), seed)
    agent = with_parts(kind, settings)(settings, context)
    connect_memories(agent)
    return agent


def set_linear(layer, weight, bias=0.0):
    with torch.no_grad():
        layer.weight.copy_(torch.as_tensor(weight))
        layer.bias.copy_(torch.as_tensor(bias))


def steps(obs, action, reward, next_obs, discount, end=None):
    end = [d == 0 for d in discount] if end is None else end
    floats = (torch.as_tensor(x, dtype=torch.float32) for x in (obs, reward, next_obs, discount))
    obs, reward, next_obs, discount = floats
    return Transition(
        obs, torch.as_tensor(action), reward, next_obs, discount, torch.as_tensor(end)
    )


def fill(rollout, batch):
    rollout.write(slice(len(batch.end)), batch.columns())
    rollout.count.fill_(len(batch.end))


def make_trainer(folder, algo, env, steps, capture=False, **rest):
    config = {
        "preset": "none",
        "algo": algo,
        "env": env,
        "steps": steps,
        "network": {"hidden": []},
        "device": {"capture": capture},
        "eval": {"every": steps, "episodes": 0},
    }
    folder.mkdir(exist_ok=True)
    return Trainer(RunConfig.from_dict(config | rest), folder, Stop())


def train(*args, **kwargs):
    """Run the real training loop. The trainer that is returned has its figures in `final`."""
    with globals_restored(), closing(make_trainer(*args, **kwargs)) as trainer:
        trainer.final = trainer.train(lambda _: None)
    return trainer


def table(trainer, name):
    return pd.read_csv(trainer.folder / f"{name}.csv").to_records(index=False)


def registered(env_class):
    """Gives an env class an `id` for `env.id`."""
    env_class.id = f"{env_class.__name__}Probe-v0"
    gym.register(env_class.id, env_class)
    return env_class


def action_space(continuous):
    return spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)


@registered
class OneState(gym.Env):
    """The same reward every step, whatever the action. It ends only if told when."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, continuous=False, reward=1.0, terminates_at=None, truncates_at=None):
        self.action_space, self.reward = action_space(continuous), reward
        self.terminates_at, self.truncates_at = terminates_at, truncates_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        ends = self.time == self.terminates_at, self.time == self.truncates_at
        return np.ones(1, np.float32), self.reward, *ends, {}


@registered
class Echo(gym.Env):
    """Any pair of spaces. It keeps every action that it is given."""

    def __init__(self, observations=None, actions=None):
        self.observation_space = spaces.Box(0, 1, (1,)) if observations is None else observations
        self.action_space = spaces.Discrete(2) if actions is None else actions
        self.actions = []

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.actions.append(action)
        return self.observation_space.sample(), 1.0, False, False, {}


@registered
class FarAway(gym.Env):
    """Observations near 1,000. The best action is the sign of the distance from there."""

    observation_space = spaces.Box(990, 1_010, (1,))
    action_space = spaces.Discrete(2)

    def _show(self):
        self.side = int(self.np_random.integers(2))
        return np.array([998 + 4 * self.side], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        reward = float(action == self.side)
        return self._show(), reward, False, False, {}


@registered
class Slots(gym.Env):
    """Each slot may be filled once, and filling one again is an error. The observation doesn't
    show which are free. With two `sides`, each step fills a slot on both."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, sides=1):
        self.action_space = spaces.Discrete(5) if sides == 1 else spaces.MultiDiscrete([5] * sides)
        self.sides = range(sides)

    def _show(self):
        return self.np_random.uniform(-1, 1, 2), {"action_mask": self.free.flatten()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.free = np.ones((len(self.sides), 5), bool)
        return self._show()

    def step(self, action):
        assert self.free[self.sides, action].all(), f"slot {action} is taken"
        self.free[self.sides, action] = False
        obs, info = self._show()
        return obs, 1.0, not self.free.any(), False, info


@registered
class Recall(gym.Env):
    """The first observation shows a cue. `delay` steps later, the action that matches it pays 1."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, delay=20):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.time += 1
        is_over, is_asked = self.time > self.delay, self.time == self.delay
        reward = float(is_over and action == self.cue)
        return np.array([0, is_asked], np.float32), reward, is_over, False, {}


def train_guarded(*args, **kwargs):
    """Native, and held to the guard that rlexp's own code otherwise runs without."""
    with globals_restored(), closing(make_trainer(*args, capture=True, **kwargs)) as trainer:
        executor = trainer.agent.executor
        executor.guarded = executor.interleaved = True
        trainer.final = trainer.train(lambda _: None)
    assert executor.reasons() == {}
    assert [key for key, history in executor.histories.items() if history.setbacks] == []
    return trainer
