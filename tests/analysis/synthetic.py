"""Run folders with known results, as training would leave them."""

import json

import numpy as np
import yaml

from rlexp.analysis.report import Analysis

BASE = {
    "steps": 4000,
    "episodes": None,
    "preset": "textbook",
    "label": None,
    "algo.agent": "dqn",
    "algo.gamma": 0.98,
    "algo.lr": 0.01,
    "env.name": "pendulum",
    "env.id": "Pendulum-v1",
    "env.n_actions": 11,
    "env.smoothing": 5,
    "network.hidden": [128],
    "device.threads": 1,
    "eval.every": 1000,
    "checkpoint.every": None,
}


def nest(flat):
    config = {}
    for dotted, value in flat.items():
        *parents, key = dotted.split(".")
        node = config
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = value
    return config


def write_csv(path, **columns):
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, fmt="%.7g", delimiter=",", header=",".join(columns), comments="")


def write_run(folder, algo="dqn", seed=0, score=-200.0, bias=1.0, config=None, info=None):
    """A run with no CSV files: all that the statistics need."""
    folder.mkdir(parents=True)
    flat = {**BASE, "algo.name": algo, "seed": seed, **(config or {})}
    (folder / "config.yaml").write_text(yaml.safe_dump(nest(flat), sort_keys=False))
    final = {"return_mean": score, "bias": bias, "q_above_zero_share": 0.25}
    content = {"format": 1, "status": "finished", "steps": flat["steps"], "final": final}
    (folder / "run.json").write_text(json.dumps(content | (info or {})))
    return folder


def write_curves(folder, rng, score=-200.0, bias=1.0, steps=4000):
    """Noisy curves that end near `score` and `bias`."""

    def learned(at):
        return score + (-1300 - score) * np.exp(-at / (steps * rng.uniform(0.1, 0.25)))

    def hump(at):
        return bias + 40 * at / steps * np.exp(-6 * at / steps) * rng.uniform(0.5, 1.5)

    ends = np.arange(200, steps + 1, 200)
    returns = learned(ends) + rng.normal(0, 90, len(ends))
    episodes = {"episode": ends // 200, "step": ends, "return": returns, "length": 0 * ends + 200}
    write_csv(folder / "episodes.csv", **episodes)
    every = np.arange(1, steps + 1)
    smoothed = hump(every) + learned(every) / 40 + 10
    raw = smoothed + rng.normal(0, 6, steps)
    write_csv(folder / "q_values.csv", step=every, max_q=raw, max_q_smoothed=smoothed)
    at = np.linspace(steps / 10, steps, 10)
    biases = hump(at) + rng.normal(0, 1, 10)
    write_csv(folder / "eval.csv", step=at, return_mean=learned(at), bias=biases, capped=0 * at)
    write_csv(folder / "train.csv", step=ends, loss=1e4 * np.exp(-12 * ends / steps), epsilon=ends)


def write_episodes(folder, returns, lengths=10):
    lengths = np.broadcast_to(lengths, len(returns))
    episodes = {"episode": np.arange(len(returns)), "step": lengths.cumsum(), "return": returns}
    write_csv(folder / "episodes.csv", **episodes, length=lengths)


def write_sweep(folder, runs, varied=(), name=None, seeding=None, **report):
    content = {"format": 1, "name": name, "varied": list(varied), "report": report}
    content |= seeding or {}
    (folder / "sweep.json").write_text(json.dumps(content | {"runs": [run.name for run in runs]}))


NOISE = np.array([-2.0, 1, 0, 2, -1])


class Sweep:
    def __init__(self, folder):
        self.folder, self.runs = folder, []

    def add(self, algo, scores=NOISE, biases=None, config=None, info=None, first_seed=0):
        for index, score in enumerate(scores):
            folder, seed = self.folder / f"{len(self.runs):03}", first_seed + index
            bias = None if biases is None else float(biases[index])
            score = None if score is None else float(score)
            self.runs.append(write_run(folder, algo, seed, score, bias, config, info))

    def analyse(self, baseline=None, **settings):
        return Analysis([self.folder], baseline=baseline, **settings)

    def pairs(self, baseline=None):
        return [(c.method, c.baseline, c.setting) for c in self.analyse(baseline).comparisons]
