"""How often the report's intervals cover the truth, and how often its verdicts are right or wrong.

    python benchmarks/calibration.py [--trials 2000]

Simulated final results go through the report's own grouping and tests.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlexp.analysis.comparisons import Comparison, compare
from rlexp.analysis.groups import organise
from rlexp.analysis.reading import Plan, Run
from rlexp.analysis.statistics import Estimate, iqm, iqm_interval, mean_interval

METHODS, ACTIONS = ("dqn", "double_dqn", "dueling_dqn"), (11, 15, 25)
Shape = tuple[int, int, int]  # methods, settings, seeds
Draw = Callable[[Shape], np.ndarray]
rng = np.random.default_rng(0)


def shared_seeds(shape: Shape) -> np.ndarray:
    """A seed is lucky everywhere, and luckier for one method, more so as the setting grows."""
    methods, settings, seeds = shape
    lean = rng.normal(size=(methods, 1, seeds)) * np.linspace(-1, 1, settings)[:, None]
    return rng.normal(size=seeds) / 2 + lean + rng.normal(size=shape) / 2


DATA: dict[str, Draw] = {
    "normal": lambda shape: rng.normal(size=shape),
    "skewed": lambda shape: -rng.exponential(size=shape),
    "bimodal": lambda shape: rng.normal(size=shape) - 6 * (rng.random(shape) < 0.3),
    "capped": lambda shape: np.minimum(rng.normal(size=shape), 0),  # half the seeds at the cap
    "shared seeds": shared_seeds,
}


def reports(draw: Draw, effect: np.ndarray, seeds: int, trials: int) -> Iterator[list[Comparison]]:
    """`effect` is the true mean return of each method at each setting. Biases never differ."""
    shape = (effect.shape[0], effect.shape[1], seeds)
    runs = []
    for method, setting, seed in np.ndindex(shape):
        name, actions = METHODS[method], ACTIONS[setting]
        config: dict[str, str | float] = {"algo.name": name, "env.n_actions": actions}
        runs.append(Run("", "finished", env="env", method=name, seed=seed, config=config))
    studies = organise(runs, Plan())
    for _ in range(trials):
        returns, biases = draw(shape) + effect[..., None], draw(shape)
        for run, score, bias in zip(runs, returns.flat, biases.flat, strict=True):
            run.final = {"eval_return": float(score), "bias": float(bias)}
        yield compare(studies)


def coverage(estimates: Sequence[Estimate], truth: float) -> float:
    """A missing interval counts as a miss."""
    return float(np.mean([low <= truth <= high for _, low, high in estimates]))


def power(found: Iterator[list[Comparison]], setting: str) -> float:
    wanted = ("double_dqn", "eval_return", setting)
    hits = [
        c.is_conclusive and c.difference.value > 0
        for report in found
        for c in report
        if (c.method, c.metric, c.setting) == wanted
    ]
    return float(np.mean(hits))


def measure(draw: Draw, seeds: int, trials: int) -> dict[str, float]:
    population = draw((1, 1, 2_000_000)).ravel()
    samples = [draw((1, 1, seeds)).ravel() for _ in range(trials)]
    nulls = list(reports(draw, np.zeros((3, 3)), seeds, trials))
    pairs = reports(draw, np.zeros((2, 1)), seeds, trials)
    tests = [comparison for report in nulls for comparison in report]
    step, slope = np.zeros((2, 3, 3))
    step[1, 0] = population.std()
    slope[1] = population.std() * (np.array(ACTIONS) - ACTIONS[0]) / np.ptp(ACTIONS)
    return {
        "covers mean": coverage(list(map(mean_interval, samples)), population.mean()),
        "covers IQM": coverage(list(map(iqm_interval, samples)), float(iqm(population))),
        "covers difference": coverage([c.difference for c in tests if not c.trend], 0),
        "covers trend": coverage([c.difference for c in tests if c.trend], 0),
        "false, 2 tests": float(np.mean([any(c.is_conclusive for c in r) for r in pairs])),
        "false, 16 tests": float(np.mean([any(c.is_conclusive for c in r) for r in nulls])),
        "power, 2 tests": power(reports(draw, step[:2, :1], seeds, trials), ""),
        "power, 16 tests": power(reports(draw, step, seeds, trials // 2), "env.n_actions=11"),
        "power, trend": power(
            reports(draw, slope, seeds, trials // 2), "env.n_actions from 11 to 25"
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    cases = [(name, seeds) for name in DATA for seeds in (5, 10, 20)]
    for index, (name, seeds) in enumerate(cases):
        shares = measure(DATA[name], seeds, trials)
        if index == 0:
            print("| data | seeds |", " | ".join(shares), "|\n|---|" + "--:|" * (len(shares) + 1))
        cells = " | ".join(f"{100 * share:.1f}" for share in shares.values())
        print(f"| {name} | {seeds} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
