"""What does PPO learn with a memory and without one? Prints the interquartile mean over seeds of
the final policy's return, and the worst seed's.

    python benchmarks/memory.py
"""

import argparse
import tempfile

import gymnasium as gym
import numpy as np
from scipy.stats import trim_mean

import rlexp

TASKS = {
    "cartpole": "env=cartpole_v1 env.hide=[1,3] steps=50000",
    "pendulum": "env=pendulum env.hide=2 preset=tuned steps=100000",
    "pendulum_half": "env=pendulum env.hide=2 preset=tuned steps=50000",
    "recall": "env.id=memory:Recall steps=50000",
}
NETWORKS = ["mlp", "gru", "lstm"]


class Recall(gym.Env):
    """The first observation shows a cue. 20 steps later, the action that matches it pays 1."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.time += 1
        is_over = self.time > 20
        reward = float(is_over and action == self.cue)
        return np.float32([0, self.time == 20]), reward, is_over, False, {}


def score(task: str, network: str, seed: int) -> float:
    once = ["eval.every=100%", "eval.episodes=50", "eval.bias_episodes=0"]
    with tempfile.TemporaryDirectory() as folder:
        own = [f"network={network}", f"seed={seed}", f"hydra.run.dir={folder}"]
        run = rlexp.train(["algo=ppo", *TASKS[task].split(), *once, *own])
    return run.info["final"]["return_mean"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--networks", nargs="+", default=NETWORKS, choices=NETWORKS)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    print(f"| task | {' | '.join(args.networks)} |\n|---|{'--:|' * len(args.networks)}")
    for task in args.tasks:
        scores = [[score(task, net, seed) for seed in range(args.seeds)] for net in args.networks]
        cells = (f"{trim_mean(s, 0.25):.4g} (worst {min(s):.4g})" for s in scores)
        print(f"| {task} | {' | '.join(cells)} |", flush=True)
