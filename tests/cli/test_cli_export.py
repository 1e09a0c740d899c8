"""`rlexp export`. torch's exporter is slow, so most of these are behind the `slow` marker."""

import sys
from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from cli.harness import ALGOS, CONTINUOUS_ONLY, SMOKE
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import rlexp
from rlexp.algos import DQN
from rlexp.export.graph import Graph

HERE = "cli.test_cli_export"
SPACES = {
    "dict": Dict(
        far=Box(1e9, 1e9 + 1, (2,), np.float64),
        camera=Box(0, 255, (6, 6, 3), np.uint8),
        mask=Tuple([Discrete(3, start=-1), MultiBinary(2)]),
    ),
    "image": Box(0, 255, (6, 7, 3), np.uint8),
    "bits": Box(0, 1, (6, 6, 2), bool),
    "tuple": Tuple([MultiDiscrete([2, 3]), Box(-1, 1, ())]),
    "offset": Discrete(4, start=-2),
    "several": MultiDiscrete([2, 3]),
    "lopsided": Box(np.float32([[0, -10]]), np.float32([[1, 30]])),
    "whole": Box(0, 9, (2,), np.int32),
}


class Noise(gym.Env):
    """Random observations and masks, in episodes of 7 steps."""

    def __init__(self, sees="tuple", does="offset", masked=False):
        self.observation_space, self.action_space, self.masked = SPACES[sees], SPACES[does], masked

    def _show(self):
        return self.space.sample(), {"action_mask": self._mask()} if self.masked else {}

    def _mask(self):
        sizes = getattr(self.action_space, "nvec", [4])
        return np.concatenate([self.np_random.permutation(n) < (n + 1) // 2 for n in sizes])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.space, self.time = deepcopy(self.observation_space), 0
        self.space.seed(int(self.np_random.integers(2**31)))
        return self._show()

    def step(self, action):
        self.time += 1
        obs, info = self._show()
        return obs, self.np_random.normal(), self.time == 7, False, info


def noise(**kwargs):
    return f"env.id={HERE}:Noise " + " ".join(f"env.kwargs.{k}={v}" for k, v in kwargs.items())


def exported(cli, typed, steps=200):
    cli(f"{SMOKE} {typed} steps={steps} eval.episodes=0 device.capture=false hydra.run.dir=a")
    return cli(f"export a --import {HERE}").out


def part(obs, name):
    for key in name.removeprefix("obs").strip(".").split(".") if name != "obs" else ():
        obs = obs[int(key) if key.isdigit() else key]
    return obs


def assert_plays_as_the_policy(env, steps=100):
    """As the docs say to use the file, with no help from rlexp. Returns the actions."""
    session, policy = onnxruntime.InferenceSession("a/policy.onnx"), rlexp.load("a", HERE).policy
    shapes, actions, has_ended = {end.name: end.shape for end in session.get_inputs()}, [], True
    for step in range(steps):
        if has_ended:
            obs, info = env.reset(seed=step)
            carry = np.zeros((1, shapes.get("carry", [0, 0])[1]), np.float32)
            policy.reset()
        mask = info.get("action_mask")
        known = {"carry": carry, "mask": np.array([mask], bool)}
        inputs = {n: known[n] if n in known else np.array([part(obs, n)]) for n in shapes}
        (action,), *rest = session.run(None, inputs)
        assert action == pytest.approx(policy(obs, mask), abs=1e-4)
        assert env.action_space.contains(action)
        obs, _, terminated, truncated, info = env.step(action)
        carry, has_ended = rest and rest[0], terminated or truncated
        actions.append(str(action))
    return set(actions)


def test_a_file_holds_all_from_raw_observations_to_the_envs_actions(cli):
    env = {"sees": "dict", "does": "several", "masked": True}
    out = exported(
        cli, f"algo=ppo network=lstm env.frame_stack=2 algo.rollout_steps=8 {noise(**env)}", 64
    )
    assert "camera: uint8 [batch, 6, 6, 3]" in out and "mask.0: int64 [batch]" in out
    assert out.endswith(" observations.\n")
    assert len(assert_plays_as_the_policy(Noise(**env))) > 2
    content = Path("a/policy.onnx").read_bytes()
    assert b".py" not in content and b"critic" not in content


def test_a_file_that_plays_differently_isnt_written(cli, monkeypatch):
    monkeypatch.setattr(Graph, "_for_the_env", lambda self, action: torch.zeros_like(action))
    cli(f"{SMOKE} {noise()} steps=1 hydra.run.dir=a")
    assert "nothing was written" in cli(f"export a --import {HERE}", expect=2).err
    assert not Path("a/policy.onnx").exists()


def test_a_missing_extra_is_named(cli, monkeypatch):
    cli(f"{SMOKE} steps=1 hydra.run.dir=a")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert 'pip install ".[onnx]"' in cli("export a", expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGOS)
def test_every_algorithm_exports(cli, algo):
    env = {"does": "lopsided"} if algo in CONTINUOUS_ONLY else {"masked": True}
    exported(cli, f"algo={algo} {noise(**env)}")
    assert len(assert_plays_as_the_policy(Noise(**env), 1_000)) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "env"),
    [
        ("algo=dqn env.frame_stack=3", {"sees": "image", "does": "several", "masked": True}),
        ("algo=dqn env.frame_stack=2", {"sees": "bits"}),
        ("algo=dqn env.n_actions=3 env.hide=1", {"does": "lopsided"}),
        ("algo=sac", {"sees": "offset", "does": "several", "masked": True}),
        ("algo=ppo network=gru algo.rollout_steps=8", {"sees": "offset", "does": "whole"}),
        ("algo=td3", {"sees": "dict", "does": "lopsided"}),
    ],
)
def test_every_kind_of_space_exports(cli, typed, env):
    exported(cli, f"{typed} {noise(**env)}")
    assert_plays_as_the_policy(Noise(**env))


class Alternates(DQN):
    def initial_carry(self):
        return {"turn": torch.tensor(3)}

    def greedy(self, obs):
        self.carry["turn"] = self.carry["turn"] + 1
        return (super().greedy(obs) + self.carry["turn"]) % 4


class CountsItsRows(DQN):
    def q(self, obs):
        return self.online(obs).view(len(obs), -1)


class Branches(DQN):
    def greedy(self, obs):
        return super().greedy(obs) if obs.sum() > 0 else super().greedy(-obs)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Alternates", "CountsItsRows"])
def test_a_users_agent_exports(cli, kind):
    out = exported(cli, f"algo.agent={HERE}:{kind} {noise()}")
    assert ("one observation at a time" in out) == (kind == "CountsItsRows")
    assert_plays_as_the_policy(Noise())


@pytest.mark.slow
def test_what_torch_cant_export_is_refused(cli):
    cli(f"{SMOKE} algo.agent={HERE}:Branches {noise()} steps=1 hydra.run.dir=a")
    error = cli(f"export a --import {HERE}", expect=2).err
    assert "torch can't export" in error and len(error) < 600
