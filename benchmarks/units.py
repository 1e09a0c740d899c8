"""Do the defaults learn the same whatever an env's units? Prints each final return, in the
original units, as the mean and standard error over seeds.

    python benchmarks/units.py
"""

import argparse
import tempfile

import gymnasium as gym
import numpy as np

import rlexp

CASES = {  # the env and the budget
    "dqn": ("CartPole-v1", 20_000),
    "c51": ("CartPole-v1", 20_000),
    "ppo": ("CartPole-v1", 20_000),
    "td3": ("Pendulum-v1", 8_000),
    "sac": ("Pendulum-v1", 8_000),
}
UNITS = {
    "as it is": {},
    "rewards x 1e-6": {"reward": 1e-6},
    "rewards x 1e6": {"reward": 1e6},
    "obs x 1e6 + 1e6": {"scale": 1e6, "shift": 1e6},
    "obs x 1e-6 + 1e-6": {"scale": 1e-6, "shift": 1e-6},
    "obs + 1e6": {"shift": 1e6},
}


class OtherUnits(gym.Wrapper):
    def __init__(self, env: gym.Env, reward: float = 1, scale: float = 1, shift: float = 0) -> None:
        super().__init__(env)
        self.reward, self.scale, self.shift = reward, scale, shift
        shape = env.observation_space.shape
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float64)

    def reset(self, *, seed=None, options=None):
        obs, info = super().reset(seed=seed, options=options)
        return obs.astype(float) * self.scale + self.shift, info

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs.astype(float) * self.scale + self.shift, reward * self.reward, *rest


def score(algo: str, units: dict[str, float], seed: int) -> float:
    env, steps = CASES[algo]
    settings = {"algo": algo, "env": "gym", "env.id": env, "steps": steps, "seed": seed}
    settings["env.wrappers"] = [{"name": "units:OtherUnits", "kwargs": units}]
    with tempfile.TemporaryDirectory() as folder:
        run = rlexp.train(settings | {"eval.every": steps, "hydra.run.dir": folder})
    return run.info["final"]["return_mean"] / units.get("reward", 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    print(f"| algo | {' | '.join(UNITS)} |\n|---|{'--:|' * len(UNITS)}")
    for algo in CASES:
        scores = [[score(algo, units, seed) for seed in seeds] for units in UNITS.values()]
        cells = (f"{np.mean(s):.0f} ± {np.std(s, ddof=1) / len(s) ** 0.5:.0f}" for s in scores)
        print(f"| {algo} | {' | '.join(cells)} |", flush=True)
