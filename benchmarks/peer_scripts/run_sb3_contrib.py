"""Train sb3-contrib's RecurrentPPO or MaskablePPO on the JSON settings in argv[1], and write
run.json in this folder."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.vec_env import DummyVecEnv

Settings = dict[str, Any]


def make_env(s: Settings) -> gym.Env:
    module, _, name = s["env.id"].rpartition(":")
    kwargs = {key.rpartition(".")[2]: s[key] for key in s if key.startswith("env.kwargs.")}
    if module:  # one flat vector is quicker for it than a Dict
        env = gym.wrappers.FlattenObservation(getattr(import_module(module), name)(**kwargs))
    else:
        env = gym.make(name, disable_env_checker=True, **kwargs)
    if name.startswith("Taxi"):
        return ActionMasker(env, lambda env: env.unwrapped.action_mask(env.unwrapped.s))
    if "env.hide" in s:
        shown = np.ones(env.observation_space.shape, np.float32)
        shown[s["env.hide"]] = 0
        return gym.wrappers.TransformObservation(env, shown.__mul__, env.observation_space)
    return env


def main() -> None:
    s = json.loads(sys.argv[1])
    torch.distributions.Distribution.set_default_validate_args(False)
    network = {"net_arch": s["network.hidden"], "activation_fn": torch.nn.Tanh}
    kind, policy = MaskablePPO, "MlpPolicy"
    if s.get("network") == "lstm":  # the actor and the critic have one each, as ours do
        kind, policy = RecurrentPPO, "MlpLstmPolicy"
        network["lstm_hidden_size"] = s["network.memory_size"]
    model = kind(
        policy,
        DummyVecEnv([lambda: make_env(s)] * s["env.num_envs"]),
        learning_rate=s["algo.lr"],
        n_steps=s["algo.rollout_steps"],
        batch_size=s["algo.batch_size"],
        n_epochs=s["algo.epochs"],
        max_grad_norm=s["algo.max_grad_norm"],
        policy_kwargs=network,
        seed=0,
        device="cpu",
    )
    start = time.perf_counter()
    model.learn(s["steps"], log_interval=None)
    result = {"train_seconds": time.perf_counter() - start, "steps": model.num_timesteps}
    Path("run.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
