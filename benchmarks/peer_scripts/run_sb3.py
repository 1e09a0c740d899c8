"""Train Stable-Baselines3 on the JSON settings in argv[1], and write run.json in this folder."""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

Settings = dict[str, Any]

ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}


def action_grid(env: gym.Env, n: int) -> gym.Env:
    grid = np.linspace(env.action_space.low, env.action_space.high, n)
    return gym.wrappers.TransformAction(env, lambda index: grid[index], gym.spaces.Discrete(n))


def make_env(s: Settings) -> VecEnv:
    if s["env"] == "atari":
        # The wrappers skip 4 frames themselves; with the id's own skip it would be 16.
        env = make_atari_env(lambda: gym.make(f"ale_py:{s['env.id']}", frameskip=1))
        return VecFrameStack(env, 4)
    wrapper = (lambda env: action_grid(env, s["env.n_actions"])) if "env.n_actions" in s else None
    # Given an id, make_vec_env would ask for rendering as well.
    return make_vec_env(
        lambda: gym.make(s["env.id"]), s.get("env.num_envs", 1), wrapper_class=wrapper
    )


def common(s: Settings, net_arch: Any = None) -> Settings:
    arguments = {
        "env": make_env(s),
        "gamma": s["algo.gamma"],
        "batch_size": s["algo.batch_size"],
        "seed": 0,
        "device": "cpu",
    }
    if s["env"] == "atari":
        return arguments | {"policy": "CnnPolicy"}  # the Nature network, with nothing on top
    network = {
        # A plain list gives the actor and the critic separate networks of these sizes.
        "net_arch": net_arch or s["network.hidden"],
        "activation_fn": ACTIVATIONS[s["network.activation"]],
    }
    return arguments | {"policy": "MlpPolicy", "policy_kwargs": network}


def dqn(s: Settings) -> BaseAlgorithm:
    return DQN(
        **common(s),
        learning_rate=s["algo.lr"],
        buffer_size=s["algo.buffer_size"],
        learning_starts=s["algo.learning_starts"],
        train_freq=s["algo.train_every"],
        gradient_steps=1,
        target_update_interval=s["algo.target_every"],  # both count env steps
        exploration_initial_eps=s["algo.epsilon"],
        exploration_final_eps=s["algo.epsilon"],
        max_grad_norm=math.inf,
    )


def sac(s: Settings) -> BaseAlgorithm:
    return SAC(
        **common(s, {"pi": s["network.hidden"], "qf": s["algo.critic_hidden"]}),
        learning_rate=s["algo.lr"],
        buffer_size=s["algo.buffer_size"],
        learning_starts=s["algo.learning_starts"],
        train_freq=1,
        gradient_steps=1,
        tau=s["algo.tau"],
    )


def ppo(s: Settings) -> BaseAlgorithm:
    return PPO(
        **common(s),
        learning_rate=s["algo.lr"],
        n_steps=s["algo.rollout_steps"],
        n_epochs=s["algo.epochs"],
        gae_lambda=s["algo.gae_lambda"],
        clip_range=s["algo.clip"],
        ent_coef=s["algo.entropy_bonus"],
        max_grad_norm=s["algo.max_grad_norm"],
    )


def trpo(s: Settings) -> BaseAlgorithm:
    from sb3_contrib import TRPO  # here, so that the other workloads don't pay for the import

    return TRPO(
        **common(s),
        learning_rate=s["algo.critic_lr"],
        n_steps=s["algo.rollout_steps"],
        n_critic_updates=s["algo.epochs"],
        gae_lambda=s["algo.gae_lambda"],
        cg_max_steps=s["algo.cg_steps"],
        cg_damping=s["algo.damping"],
        target_kl=s["algo.max_kl"],
        line_search_shrinking_factor=0.5,  # the textbook's search: up to 15 halvings
        line_search_max_iter=15,
    )


ALGOS = {"dqn": dqn, "double_dqn": dqn, "sac": sac, "ppo": ppo, "trpo": trpo}


def main() -> None:
    settings = json.loads(sys.argv[1])
    model = ALGOS[settings["algo"]](settings)
    start = time.perf_counter()
    model.learn(settings["steps"], log_interval=None)
    result = {"train_seconds": time.perf_counter() - start, "steps": model.num_timesteps}
    Path("run.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
